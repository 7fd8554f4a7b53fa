// Package memstat measures peak device memory by counting every allocation and release.
package memstat

// Meter belongs to one device, whose allocator reports to it. The zero value is ready.
type Meter struct {
	held, peak int64
}

// Allocated records an allocation.
func (m *Meter) Allocated(bytes int64) {
	m.held += bytes
	m.peak = max(m.peak, m.held)
}

// Freed records a release.
func (m *Meter) Freed(bytes int64) { m.held -= bytes }

// Held is the bytes allocated and not yet freed.
func (m *Meter) Held() int64 { return m.held }

// Peak runs work and returns the peak bytes allocated during it, above those held before it began.
func (m *Meter) Peak(work func() error) (int64, error) {
	before := m.held
	m.peak = before
	err := work()
	return m.peak - before, err
}
