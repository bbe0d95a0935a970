## Kernels report bad data in `faults`, and the host raises it at its next read.
## The codes match runtime/faults.py.

<%def name="declare()">
<% merging.defines(macros="BAD_INDEX NOT_FINITE STALLED BAD_LOGITS") %>
<% merging.defines(macros="ZERO_DIVISOR NEGATIVE_POWER NOT_A_PROBABILITY SINGULAR") %>
<% merging.defines(functions="report") %>
#define BAD_INDEX 1
#define NOT_FINITE 2
#define STALLED 3
#define BAD_LOGITS 4
#define ZERO_DIVISOR 5
#define NEGATIVE_POWER 6
#define NOT_A_PROBABILITY 7
#define SINGULAR 8

// The first report stands.
INLINE void report(global int *faults, int code, int first, int second) {
    if (atomic_cmpxchg(faults, 0, code) == 0) {
        faults[1] = first;
        faults[2] = second;
    }
}
</%def>
