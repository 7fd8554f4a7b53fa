package tensor

// Host holds tensors in host memory, by name.
type Host map[string][]byte

// NewHost makes zeroed tensors.
func NewHost(specs ...Spec) Host {
	host := Host{}
	for _, spec := range specs {
		host[spec.Name] = make([]byte, spec.Bytes())
	}
	return host
}
