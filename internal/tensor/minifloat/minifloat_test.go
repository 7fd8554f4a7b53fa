package minifloat

import (
	"math"
	"testing"
)

func TestBF16RoundsToNearestEven(t *testing.T) {
	for bits, want := range map[uint32]uint16{
		0x3f80_8000: 0x3f80, 0x3f81_8000: 0x3f82, 0x3f80_8001: 0x3f81, 0x7f7f_ffff: 0x7f80, 0x8000_0000: 0x8000, 0x7f80_0001: 0x7fc0,
	} {
		if got := EncodeBF16(math.Float32frombits(bits)); got != want {
			t.Errorf("EncodeBF16(%#x) = %#x, want %#x", bits, got, want)
		}
	}
}

func TestE2M1TiesAndSaturation(t *testing.T) {
	for x, want := range map[float32]float32{
		0.25: 0, 0.75: 1, 1.25: 1, 1.75: 2, 2.5: 2, 3.5: 4, 5: 4, 2.500004: 3, 0.25000006: 0.5, 1e30: 6, float32(math.Inf(1)): 6,
	} {
		if got, negated := DecodeE2M1(EncodeE2M1(x)), DecodeE2M1(EncodeE2M1(-x)); got != want || negated != -want {
			t.Errorf("±%v rounds to %v and %v, want ±%v", x, got, negated, want)
		}
	}
}

func TestE2M1CodesRoundTrip(t *testing.T) {
	for code := range uint8(16) {
		if got := EncodeE2M1(DecodeE2M1(code)); got != code {
			t.Errorf("code %d comes back as %d", code, got)
		}
	}
}

func TestE4M3RoundsToNearestEven(t *testing.T) {
	for code := range uint8(0x7e) {
		low, high := DecodeE4M3(code), DecodeE4M3(code+1)
		tie := (low + high) / 2
		for x, want := range map[float32]uint8{
			low: code, math.Nextafter32(tie, 0): code, tie: code + code%2, math.Nextafter32(tie, high): code + 1,
		} {
			if got, negated := EncodeE4M3(x), EncodeE4M3(-x); got != want || negated != want|0x80 {
				t.Fatalf("±%v gives %#x and %#x, want %#x", x, got, negated, want)
			}
		}
	}
}

func TestScaleFormatsSpanTheirRange(t *testing.T) {
	for got, want := range map[float32]float32{
		DecodeE4M3(1): 0x1p-9, DecodeE4M3(0x38): 1, DecodeE4M3(EncodeE4M3(1e9)): 448, DecodeE8M0(0): 0x1p-127, DecodeE8M0(254): 0x1p127,
	} {
		if got != want {
			t.Errorf("got %v, want %v", got, want)
		}
	}
}
