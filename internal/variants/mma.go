package variants

// Hopper is the KernelArch of the build for the H100 and its kin.
const Hopper = 900

// Octets is how many groups of 8 rows an MMA kernel takes at a time for a batch. Larger batches go in parts.
func Octets(batch int64) int64 {
	switch {
	case batch <= 8:
		return 1
	case batch <= 16:
		return 2
	}
	return 4
}

// WarpTotalsBytes is the shared memory of one warp in kernels/common/totals.cuh.
func WarpTotalsBytes(tiles, octets int64) int64 { return 4 * 8 * octets * (16*tiles + 4) }
