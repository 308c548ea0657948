#pragma once

// Marks maths that kernels share. It must never exist as a function of its own: the linker could
// pick the copy that was compiled for an instruction set that this CPU lacks.
#define ET_INLINE [[gnu::always_inline]] inline
