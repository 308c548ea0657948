#pragma once

// Marks maths that kernels share, on the CPU and on a GPU. It must never exist as a function of its
// own: the linker could pick the copy that was compiled for an instruction set that this CPU lacks.
#if defined(__CUDACC__)
#define ET_INLINE __host__ __device__ __forceinline__
#define ET_SIMD
#else
#define ET_INLINE [[gnu::always_inline]] inline
#define ET_SIMD _Pragma("omp simd")  // before a loop of such maths
#endif
