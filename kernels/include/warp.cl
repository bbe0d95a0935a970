## The warp-level GEMM tile that the schedules for NVIDIA's tensor cores are made of. A warp of 32
## work-items holds 16 x 8 blocks of sums, in this layout of fragments:
##
##                      column PAIR, PAIR + 1
##   row QUAD           [ .x  .y ]                QUAD = lane / 4, PAIR = 2 * (lane % 4)
##   row QUAD + 8       [ .z  .w ]
##
## Tiles in local memory have rows of 8n + 4 floats, which avoids bank conflicts in these reads.

## The body of a function from uint4 a, uint2 b and float4 c to a·bᵀ + c.
<%def name="mma(shape, element)">
    float x = c.x;
    float y = c.y;
    float z = c.z;
    float w = c.w;
    asm volatile("mma.sync.aligned.${shape}.row.col.f32.${element}.${element}.f32 "
                 "{%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
                 : "+f"(x), "+f"(y), "+f"(z), "+f"(w)
                 : "r"(a.x), "r"(a.y), "r"(a.z), "r"(a.w), "r"(b.x), "r"(b.y));
    return (float4)(x, y, z, w);
</%def>

<%def name="declare()">
<% merging.defines(macros="WARP QUAD PAIR COMMIT_COPIES AWAIT_COPIES") %>
<% merging.defines(functions="mma_tf32 mma_3xtf32 ldmatrix copy_4") %>
#define WARP ((int)get_local_id(0) / 32)
#define QUAD ((int)get_local_id(0) % 32 / 4)
#define PAIR ((int)get_local_id(0) % 4 * 2)

INLINE float4 mma_tf32(uint4 a, uint2 b, float4 c) {
    ${mma("m16n8k8", "tf32")}
}

// 3xTF32. TF32 keeps 11 bits of a float, and three products of high and low parts restore float32's
// accuracy. Tensor cores truncate as they add, which biases a long sum, so each starts from zero.
INLINE float4 mma_3xtf32(float4 a, float2 b) {
    const uint4 a_high = as_uint4(a) & 0xffffe000u;
    const uint4 a_low = as_uint4(a - as_float4(a_high));
    const uint2 b_high = as_uint2(b) & 0xffffe000u;
    const uint2 b_low = as_uint2(b - as_float2(b_high));
    return mma_tf32(a_high, b_high, mma_tf32(a_high, b_low, mma_tf32(a_low, b_high, 0)));
}

// Four 8 x 16-byte blocks, one register each. Every lane names one row of one block.
INLINE uint4 ldmatrix(local const void *row) {
    uint x, y, z, w;
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0,%1,%2,%3}, [%4];"
                 : "=r"(x), "=r"(y), "=r"(z), "=r"(w) : "r"((uint)(size_t)row) : "memory");
    return (uint4)(x, y, z, w);
}

// Asynchronous copies to local memory, in committed batches. An invalid source gives zeros.
INLINE void copy_4(local float *to, global const float *from, bool valid) {
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;"
                 :: "r"((uint)(size_t)to), "l"(from), "r"(valid ? 16 : 0) : "memory");
}
#define COMMIT_COPIES asm volatile("cp.async.commit_group;" ::: "memory")
#define AWAIT_COPIES(left_running) \
    asm volatile("cp.async.wait_group %0;" :: "n"(left_running) : "memory")
</%def>

<%!
def element(tile, row, k):
    pointer, stride, transposed = tile
    if transposed:
        return f"({pointer})[({k}) * {stride} + {row}]"
    return f"({pointer})[({row}) * {stride} + {k}]"

def both_rows(tile, k):  # term k of this work-item's two rows in block m
    return element(tile, "16 * m + QUAD", k) + ", " + element(tile, "16 * m + QUAD + 8", k)
%>

## sums[m][n] += a·bᵀ over `depth` terms, for `high` blocks of 16 rows of a and `wide` blocks of 8
## rows of b. A tile is (pointer into local memory, row stride, transposed). `held` may name blocks
## of sums that stand for a, in registers. Without `add`, the sums are overwritten.
<%def name="multiply(sums, high, wide, depth, a, b, held=None, add=True)">
{
    float4 fresh[${high}][${wide}];  // summing in two levels keeps long sums accurate
    UNROLL for (int m = 0; m < ${high}; m++)
        UNROLL for (int n = 0; n < ${wide}; n++)
            fresh[m][n] = -0.0f;  // unlike +0, adding to it compiles to nothing
% if not held and not a[2] and not b[2] and wide % 2 == 0:
    <%
        a_row = element(a, "16 * m + lane % 16", "k + lane / 16 * 4")
        b_row = element(b, "8 * n + lane % 8 + lane / 16 * 8", "k + lane / 8 % 2 * 4")
    %>
    const int lane = get_local_id(0) % 32;
    UNROLL for (int k = 0; k < ${depth}; k += 8) {
        float4 left[${high}];
        UNROLL for (int m = 0; m < ${high}; m++) left[m] = as_float4(ldmatrix(&${a_row}));
        UNROLL for (int n = 0; n < ${wide}; n += 2) {
            const float4 right = as_float4(ldmatrix(&${b_row}));
            UNROLL for (int m = 0; m < ${high}; m++) {
                fresh[m][n] += mma_3xtf32(left[m], right.lo);
                fresh[m][n + 1] += mma_3xtf32(left[m], right.hi);
            }
        }
    }
% else:
    // Terms may come in any order. Taking PAIR and PAIR + 1 matches the layout of sums, so those
    // can be an operand.
    UNROLL for (int block = 0; block < ${depth} / 8; block++) {
        const int k = 8 * block + PAIR;
        UNROLL for (int m = 0; m < ${high}; m++) {
    % if held:
            const float4 left = ${held}[m][block].xzyw;
    % else:
            const float4 left = (float4)(${both_rows(a, "k")}, ${both_rows(a, "k + 1")});
    % endif
            UNROLL for (int n = 0; n < ${wide}; n++) {
                const float2 right = (float2)(${element(b, "8 * n + QUAD", "k")},
                                              ${element(b, "8 * n + QUAD", "k + 1")});
                fresh[m][n] += mma_3xtf32(left, right);
            }
        }
    }
% endif
    UNROLL for (int m = 0; m < ${high}; m++)
        UNROLL for (int n = 0; n < ${wide}; n++) ${sums}[m][n] ${"+=" if add else "="} fresh[m][n];
}
</%def>

## Runs the caller's body on each `pair` (a float2) of sums, at `row` and `column` of the warp's
## tile. `lower` is 0 for .xy and 1 for .zw. The body may change the pair.
<%def name="each_pair(sums, high, wide)">
    UNROLL for (int m = 0; m < ${high}; m++)
        UNROLL for (int lower = 0; lower < 2; lower++)
            UNROLL for (int n = 0; n < ${wide}; n++) {
                const int row = 16 * m + QUAD + 8 * lower;
                const int column = 8 * n + PAIR;
                float2 pair = lower ? ${sums}[m][n].hi : ${sums}[m][n].lo;
                ${caller.body()}
                if (lower) ${sums}[m][n].hi = pair;
                else ${sums}[m][n].lo = pair;
            }
</%def>
