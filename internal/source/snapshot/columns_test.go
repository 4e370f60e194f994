package snapshot

import (
	"math"
	"testing"

	"plimsoll.dev/plimsoll/internal/engine/usage"
)

func FuzzPack(f *testing.F) {
	f.Add([]byte{}, uint32(math.MaxUint32))
	for _, mask := range []uint32{0, 0xff, 0xff00, 0xffff, 0x7fff0, 0xffffff, math.MaxUint32} {
		f.Add([]byte("\x00\x00\x00\x00\xff\xff\x7f\x7fthe bits of some more samples, and a gap\xff\xff\xff\xff"), mask)
	}
	f.Fuzz(func(t *testing.T, data []byte, mask uint32) {
		var column []float32
		for ; len(data) >= 4; data = data[4:] {
			if bits := byteOrder.Uint32(data); bits < infinityBits {
				column = append(column, math.Float32frombits(bits&mask))
			} else {
				column = append(column, usage.Gap())
			}
		}
		got := make([]float32, len(column))
		packed := append(packColumn(nil, column), make([]byte, padding)...)
		if rest := skipColumn(len(got), packed); len(rest) != padding || len(unpackColumn(got, packed)) != padding {
			t.Fatalf("%v leaves %d bytes", column, len(rest))
		}
		for i, want := range column {
			if got[i] != want && (!usage.IsGap(want) || !usage.IsGap(got[i])) {
				t.Fatalf("%v comes back as %v", column, got)
			}
		}
	})
}
