// The MXFP8 decoder for the tuned kernels. tile_mma.cuh describes a Format.
#pragma once

#include "fp4.cuh"
#include "fp8.cuh"

struct MXFP8Source : FP8Source {
  static constexpr int kBlock = MXFP4Source::kBlock;

  // MXFP4's scales have the same layout.
  __device__ MXFP4Source scale_source() const { return {*this}; }
  __device__ float scale(int64_t g, int64_t column) const { return scale_source().scale(g, column); }
};

// An MMA must sum within one block, so the codes are packed in runs, as int8's are, and not K-major. The
// scales are stored as MXFP4's, and always multiply the f32 accumulators.
template <class T>
struct MXFP8 {
  using Element = T;
  using Source = MXFP8Source;
  using TileScales = typename MXFP4<T>::TileScales;
  static constexpr int kScalesPerKTile = 4;
  static constexpr bool kHasGlobalScale = false, kPairsRuns = false;
  static constexpr Scaling kScaling = Scaling::kNotOffered;

  __device__ static uint32_t code(const Source& w, int64_t row, int64_t column) {
    return w.code(row, column);
  }
  __device__ static uint32_t place(uint32_t code, int place) { return code << 8 * place; }

  template <class GroupOf>
  __device__ static void write_scales(TileScales& stored, int row, const Source& w, GroupOf group,
                                      int64_t upper, int64_t lower) {
    MXFP4<T>::write_scales(stored, row, w.scale_source(), group, upper, lower);
  }

  MXFP8() = default;
  __device__ MXFP8(const TileScales& stored, uint32_t lane) : scales_(stored, lane) {}

  // A field is bytes `place` and `place` + 2.
  __device__ uint32_t weights(uint32_t word, Field<8> field) const {
    return decode_e4m3_pair<T>(word, 0, 0xa280 + field.place() * 0x1111);
  }

  __device__ float scale(int group, int lower) const { return scales_.scale(group, lower); }

 private:
  MXFP4<T> scales_;
};
