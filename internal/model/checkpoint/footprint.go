package checkpoint

import (
	"regexp"
	"strings"

	"github.com/fp4bench/fp4bench/internal/model"
)

var (
	headName      = regexp.MustCompile(`(^|\.)(lm_head|embed_out)$|^(model\.|transformer\.)?(head|output|output_layer)$`)
	embeddingName = regexp.MustCompile(`(^|\.)(embed|embed_tokens|embeddings?|tok_embeddings|word_embeddings|wte)$`)
)

// storedTensors accounts for every tensor's bytes. It is nil if a shard's header cannot be read.
func (c *Checkpoint) storedTensors(m *model.Model, modules []module, others []model.Linear) *model.Stored {
	inLayer := map[string]bool{}
	for _, l := range modules {
		for _, name := range l.tensorNames {
			inLayer[name] = !strings.HasSuffix(name, "bias")
		}
	}
	for _, l := range others {
		inLayer[l.Name] = true
	}
	stored := &model.Stored{Head: c.head()}
	for _, name := range c.tensorNames() {
		_, data, err := c.tensors.Tensor(name)
		if err != nil {
			return nil
		}
		switch bytes := float64(data.Size()); {
		case inLayer[name]:
			stored.LayerScale += bytes
		case vocabularyName.MatchString(strings.TrimSuffix(name, ".weight")) && !model.IsOutsideDecoder(name):
			stored.VocabularyBytes += bytes
		default:
			stored.OtherBytes += bytes
		}
	}
	stored.LayerScale /= m.LayerBytes()
	return stored
}

// head is zero if the checkpoint has none, or one in an unknown layout.
func (c *Checkpoint) head() (head model.Head) {
	for _, name := range c.modules() {
		if inNumberedBlock.MatchString(name) || model.IsOutsideDecoder(name) {
			continue
		}
		isHead := headName.MatchString(name)
		if !isHead && (!embeddingName.MatchString(name) || !c.Config.TiesEmbeddings()) {
			continue
		}
		head = model.Head{}
		if l, err := c.describe(name, 0); err == nil {
			head = model.Head{Extent: model.Extent{K: l.K, N: l.N}, Format: l.Format, Tied: !isHead}
		}
		if isHead {
			break
		}
	}
	return head
}
