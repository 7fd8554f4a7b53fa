package quant

import (
	"math"
	"sync"

	"github.com/fp4bench/fp4bench/internal/tensor/minifloat"
)

// codeTable makes rounding billions of elements one look-up each. Every tie of E2M1 and E4M3 is exact in
// the top half of an f32, so the key is that half and whether any lower bit is set.
type codeTable [1 << 17]uint8

func newCodeTable(encode func(float32) uint8) *codeTable {
	var t codeTable
	for key := range uint32(len(t)) {
		t[key] = encode(math.Float32frombits(key>>1<<16 | key&1))
	}
	return &t
}

func (t *codeTable) encode(x float32) uint8 {
	bits := math.Float32bits(x)
	return t[bits>>16<<1|(bits&0xffff+0xffff)>>16]
}

var (
	e4m3Codes  = sync.OnceValue(func() *codeTable { return newCodeTable(minifloat.EncodeE4M3) })
	tiesToEven = sync.OnceValue(func() *codeTable { return newCodeTable(minifloat.EncodeE2M1) })
	// A step toward zero changes the code only of a tie.
	tiesTowardZero = sync.OnceValue(func() *codeTable {
		return newCodeTable(func(x float32) uint8 {
			if math.Float32bits(x)&1 == 0 {
				x = math.Nextafter32(x, float32(math.Copysign(0, float64(x))))
			}
			return minifloat.EncodeE2M1(x)
		})
	})
)
