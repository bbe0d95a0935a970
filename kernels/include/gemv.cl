<%namespace name="softmax_parts" file="/include/softmax_parts.cl"/>
<%namespace name="epilogue" file="/include/epilogue.cl"/>
## What the GPU schedules of GEMV share: out = a·bᵀ for an `a` of few rows, as in a decoding
## step, where reading b is the whole cost. Both are read along their rows, as they lie, four terms
## at a time. With `normalize`, each row of a is first scaled to a unit root mean square.
##
## With `splits` above 1, `a` is attention that is still in parts (include/cached_attention.cl).
## Merging them here spares a launch.
##
## A work-item takes its terms in turns, and loads the weights of `ahead` turns before it uses any.
## The first of these loads need not wait for `a`.

<%def name="declare(terms_per_turn)">
<% merging.defines(macros="ROWS DEPTH TURNS AHEAD TERMS LOAD_A LOAD_B", functions="terms_of") %>
#define ROWS ${tile_rows}
#define DEPTH ${depth}
#define TURNS DIVIDE_UP(DEPTH, ${terms_per_turn})
#define AHEAD ${ahead}

INLINE float4 terms_of(global const float *row, int k) {
% if splits == 1:
    return *(global const float4 *)(row + k);
% else:
    <% part = depth // head * (head + 4) %>
    row += k / ${head} * ${head + 4};
    float2 softmax[${splits}];
    float4 mixed[${splits}];
    UNROLL for (int n = 0; n < ${splits}; n++) {
        softmax[n] = *(global const float2 *)(row + n * ${part} + ${head});
        mixed[n] = *(global const float4 *)(row + n * ${part} + k % ${head});
    }
    ${softmax_parts.merge(splits, "softmax[n]", "mixed[n]")}
    return merged * (1 / merged_sum);
% endif
}

// Terms past the end are zeros. No branch makes them so, which lets the loads overlap.
% if depth % (ahead * terms_per_turn):
#define TERMS(loaded, k) select((float4)0, loaded, (int4)(k) < DEPTH)
% else:
#define TERMS(loaded, k) (loaded)
% endif
#define LOAD_A(r, k) \
    TERMS(terms_of(a + min(first_row + (r), rows - 1) * a_stride, min(k, DEPTH - 4)), k)
#define LOAD_B(c, k)                                                                       \
    TERMS(*(global const float4 *)(b + min(first_column + (c), columns - 1) * b_stride \
                                   + min(k, DEPTH - 4)), k)
</%def>

<%def name="parameters()">
    global const float *a, global const float *b, int a_stride, int b_stride, float eps,
    ${epilogue.parameters()}
</%def>

## Adds up `count` partial sums and squares, which are expressions of i, and stores four outputs.
<%def name="finish(count, sums, squares, row, column)">
    float4 total = 0;
    float total_squares = 0;
    UNROLL for (int i = 0; i < ${count}; i++) {
        total += ${sums};
% if normalize:
        total_squares += ${squares};
% endif
    }
% if normalize:
    total *= rsqrt(total_squares / DEPTH + eps);
% endif
    ${epilogue.apply("total")}
    ${epilogue.put("total", row, column, 4)}
</%def>
