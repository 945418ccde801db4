"""An interpreter of compiled gfx1200 and gfx1201 kernels, for want of a Navi4 card.

`driver` stands in for HIP. It hands each code object to `code_object`, which disassembles it, and
each launch to `scheduler`, which steps through the instructions of `scalar`, `vector`, `transfer`
and `wmma`. These act on the registers of `waves` and on `memory`.

It stops (see `faults`) at an opcode or modifier that it does not know, an access out of bounds, LDS
that is read unwritten or shared between waves with no barrier, and a register or barrier that is
used before the `s_wait` that covers it.

It cannot show speed, the loading of modules, races in global memory, hazards between ALU
instructions (`s_delay_alu`, `s_wait_alu`), or the hardware's rounding: WMMA's sums, `v_rcp` and
`v_sqrt` are rounded once and correctly here.
"""
