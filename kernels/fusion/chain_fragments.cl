<%!
from math import ceil

def squares(width):
    return ceil(width / 16)
%>
<%namespace name="real" file="/include/real.cl"/>
<%namespace name="teams" file="/include/team.cl"/>
<%namespace name="fragments" file="/include/fragments.cl"/>
<%namespace name="formulas" file="/include/row_formulas.cl"/>
<%namespace name="trigonometry" file="/include/trigonometry.cl"/>
<%namespace name="chain" file="/include/chain.cl"/>
## A chain of per-token ops on NVIDIA's tensor cores, from a list of instructions
## (fusion/chain_fragments.py): each is a def below.
##
## A warp takes 16 tokens, and every value stays in its registers as `real value[2][squares]`. Of
## each square of 16 features, a work-item holds four neighbours, for the tokens `quad` and
## `quad` + 8. Features past a value's width are zero. Only the parameters' gradients, which are
## sums over tokens, pass through local memory and need barriers.
${real.declare(4)}
${trigonometry.declare()}
${teams.declare()}
${fragments.declare()}
% if max_registers:
#pragma max_registers ${max_registers}
% endif
#define WARPS ${group // 32}
#define TOKENS (16 * WARPS)
#define PITCH ${plan.staged_width + 8}  // the padding spreads four tokens over the banks
#define SQUARES(i, width) UNROLL for (int i = 0; i < DIVIDE_UP(width, 16); i++)
#define BOTH_TOKENS UNROLL for (int lower = 0; lower < 2; lower++)
#define FEATURE(i) (16 * (i) + 4 * member)
#define INSIDE(i, width, v, outside) \
    (16 * (i) + 16 <= (width) ? (real)(v) \
                              : FEATURE(i) + LANE_INDEX < (width) ? (real)(v) : (real)(outside))
#define SET(cell, add, v) cell = (add) ? cell + (v) : (v)
#define VECTOR(start, i) (*(local real *)(vectors + (start) + FEATURE(i)))
#define COPY(square) (float8)(copies[square][0][id % 32], copies[square][1][id % 32])
// Deals `count` units out among the warps, of which earlier instructions have had `dealt`.
#define DEAL(unit, count, dealt) _Pragma("unroll 1") \
    for (uint unit = (id / 32 + WARPS - (dealt) % WARPS) % WARPS; unit < (count); unit += WARPS)

// The schedule of row_formulas.cl: four work-items share a token.
#define EACH SQUARES(i, width)
#define AT(x) x[lower][i]
#define FIRST(x) from_member(x[lower][0].s0, 0)
#define PUT(y, v) SET(AT(y), add, INSIDE(i, width, v, 0))
#define PUT_OPTIONAL(y, v) AT(y) = INSIDE(i, width, v, 0)
#define PARAMETER(p, absent) (p >= 0 ? VECTOR(p, i) : (real)(absent))
#define REDUCE(result, v, combine, neutral, kind) \
    real result; \
    EACH { \
        const real term = INSIDE(i, width, v, neutral); \
        result = i ? combine(result, term) : term; \
    } \
    result = team_##kind(lane_##kind(result), 4, 0)
#define SUM(result, v) REDUCE(result, v, PLUS, 0, sum)
#define MAX(result, v) REDUCE(result, v, LARGER, -INFINITY, max)

INLINE float from_member(float x, int member) {
    asm volatile("shfl.sync.idx.b32 %0, %0, %1, 0x1c1f, -1;" : "+f"(x) : "r"(member));
    return x;
}

INLINE void copy_one(local float *to, global const float *from, bool valid) {
    asm volatile("cp.async.ca.shared.global [%0], [%1], 4, %2;"
                 :: "r"((uint)(size_t)to), "l"(from), "r"(valid ? 4 : 0) : "memory");
}

<%def name="at_once(width)">${int(aligned and width % 4 == 0)}</%def>

## The floats from FEATURE(i) to the end of a row, as far as it matters to load_four.
<%def name="remaining(width)">(16 * i + 16 <= ${width} ? 4 : ${width} - FEATURE(i))</%def>

## to = the sum of `tensors`, of which the last may be null. Tokens past the end repeat the last
## one, with a gradient of zero, so that they stay finite and add nothing.
<%def name="read(to, tensors, is_gradient=False, add=False)">
    BOTH_TOKENS SQUARES(i, ${to.width}) {
        const int token = upper_token + 8 * lower;
        real total = -0.0f;
% for term, x in enumerate(tensors):
        total += load_four(${x} + min(token, rows - 1) * ${x}_stride + FEATURE(i),
                           ${f"!{x} ? 0 : " if term else ""}${remaining(to.width)},
                           ${at_once(to.width)});
% endfor
        SET(AT(${to.name}), ${int(add)}, ${"token >= rows ? 0.0f : " if is_gradient else ""}total);
    }
</%def>

<%def name="write(source, tensor)">
    BOTH_TOKENS {
        const int token = upper_token + 8 * lower;
        if (token < rows) SQUARES(i, ${source.width})
            store_four(AT(${source.name}), ${tensor} + token * ${source.width} + FEATURE(i),
                       ${remaining(source.width)}, ${at_once(source.width)});
    }
</%def>

## Starts to copy a linear map's weights to local memory, in the order that it reads them.
<%def name="copy_weights(to, source, weight, copy, transposed=False, **_)">
    DEAL(unit, ${squares(to.width) * squares(source.width)}, ${copy})
        UNROLL for (int n = 0; n < 8; n++) {
            const int at = weight_index(${fragments.map_of(to, source, transposed)},
                                        unit / ${squares(source.width)},
                                        unit % ${squares(source.width)}, id, n);
            copy_one((local float *)&copies[${copy} + unit][n / 4][id % 32] + n % 4,
                     parameter${weight} + max(at, 0), at >= 0);
        }
</%def>

## to = weight·source + bias, then the activation. With `transposed` it is the way back.
<%def name="linear(to, source, weight, copy, bias=None, activation=None, slope=0.0,
                   transposed=False, add=False)">
    SQUARES(o, ${to.width}) {
        sums total = {0};
        SQUARES(i, ${source.width})
            add_square(&total, ${source.name}[0][i], ${source.name}[1][i],
% if copy is None:
                       load_weights(parameter${weight},
                                    ${fragments.map_of(to, source, transposed)}, o, i, id));
% else:
                       COPY(${copy} + o * ${squares(source.width)} + i));
% endif
        BOTH_TOKENS {
            const real a = row_of(total, lower)
                           ${"" if bias is None else f"+ VECTOR({plan.vectors[bias]}, o)"};
            const real b = ${slope}f;
            SET(${to.name}[lower][o], ${int(add)}, INSIDE(o, ${to.width}, ${activation or "a"}, 0));
        }
    }
</%def>

## Puts a value into local memory, from `column` on, for sums over tokens.
<%def name="stage(source, column)">
    BOTH_TOKENS SQUARES(i, ${source.width})
        *(local real *)(staged + (id / 32 * 16 + quad + 8 * lower) * PITCH + ${column}
                        + FEATURE(i)) = AT(${source.name});
</%def>

<%def name="wait()">SYNC;</%def>

## Adds this tile's sum over tokens of g[o] * x[i], or of g[o] alone, to the group's share of a
## parameter's gradient. g and x are staged. A warp's 16 rows are the even outputs, then the odd.
<%def name="sum_staged(number, dealt, g, x=None)">
    <% across = squares(x.width) if x else 1 %>
    DEAL(unit, ${squares(g.width) * across}, ${dealt}) {
        const int output = unit / ${across} * 16 + 2 * quad;
        local float2 *from_g = (local float2 *)(staged + member * PITCH + ${g.column} + output);
% if x:
        const int i = unit % ${across};
        local float2 *from_x =
            (local float2 *)(staged + member * PITCH + ${x.column} + 16 * i + 2 * quad);
        const linear_map map = ${fragments.map_of(g, x)};
        global float *share = terms + ${starts[number]};
        const float8 earlier = earlier_share(share, map, output, FEATURE(i), !is_first_tile);
        sums found = {0};
        #pragma unroll 2
        for (int at = 0; at < TOKENS * PITCH / 2; at += 4 * PITCH) {
            const float4 inputs = (float4)(from_x[at], from_x[at + 2 * PITCH]);
            add_eight_terms(&found, (float4)(from_g[at], from_g[at + 2 * PITCH]), inputs.even,
                            inputs.odd);
        }
        add_to_share(share, map, output, FEATURE(i), earlier, found);
% else:
        global float *share = terms + ${starts[number]} + output + member;
        const bool is_owner = member < 2 && output + member < ${g.width};
        const float earlier = is_owner && !is_first_tile ? *share : 0.0f;
        float2 total = 0;
        UNROLL for (int at = 0; at < TOKENS * PITCH / 2; at += 2 * PITCH) total += from_g[at];
        total = (float2)(team_sum(total.x, 4, 0), team_sum(total.y, 4, 0));
        if (is_owner) *share = earlier + (member ? total.y : total.x);
% endif
    }
</%def>

## to = an expression of single letters, each a value or a number.
<%def name="elementwise(to, expression, add=False, **operands)">
    BOTH_TOKENS SQUARES(i, ${to.width}) {
% for letter, operand in operands.items():
        const real ${letter} = ${operand if isinstance(operand, str) else f"AT({operand.name})"};
% endfor
        typedef real value;
        SET(AT(${to.name}), ${int(add)}, INSIDE(i, ${to.width}, ${expression}, 0));
    }
</%def>

## One of row_formulas.cl, on the named values.
<%def name="row_formula(formula, variant, weight=None, bias=None, eps=0.0, add=False, **values)">
    <% width = next(iter(values.values())).width %>
    BOTH_TOKENS {
% for key, value in values.items():
    % if value is None:
        real ${key}[2][${squares(width)}];
    % else:
#define ${key} ${value.name}
    % endif
% endfor
        enum { width = ${width}, add = ${int(add)} };
        enum { weight = ${plan.vectors.get(weight, -1)}, bias = ${plan.vectors.get(bias, -1)} };
        const float eps = ${eps}f;
        ${getattr(formulas, formula)(variant)}
% for key in values:
#undef ${key}
% endfor
    }
</%def>

## The three products of `weighted_sum`, whose parts are whole squares.
<%def name="weight_of_part(weights, part)">\
from_member(${weights.name}[lower][${part // 16}].s${part % 4}, ${part % 16 // 4})\
</%def>

<%def name="mix_parts(to, weights, values, add=False)">
    BOTH_TOKENS {
% for part in range(weights.width):
        const float weight${part} = ${weight_of_part(weights, part)};
        SQUARES(i, ${to.width})
            SET(AT(${to.name}), ${int(add or part > 0)},
                weight${part} * ${values.name}[lower][${part * squares(to.width)} + i]);
% endfor
    }
</%def>

<%def name="scale_parts(to, weights, g, add=False)">
    BOTH_TOKENS {
% for part in range(weights.width):
        const float weight${part} = ${weight_of_part(weights, part)};
        SQUARES(i, ${g.width})
            SET(${to.name}[lower][${part * squares(g.width)} + i], ${int(add)},
                weight${part} * AT(${g.name}));
% endfor
    }
</%def>

<%def name="dot_parts(to, g, values, add=False)">
    BOTH_TOKENS {
        enum { width = ${g.width} };
        if (!${int(add)}) SQUARES(i, ${to.width}) AT(${to.name}) = 0;
% for part in range(to.width):
        SUM(dot${part}, AT(${g.name}) * ${values.name}[lower][${part * squares(g.width)} + i]);
        if (member == ${part % 16 // 4})
            ${to.name}[lower][${part // 16}].s${part % 4} += dot${part}.s0;
% endfor
    }
</%def>

<%def name="await_copies()">
    if (is_first_tile) {
        AWAIT_COPIES(0);
        SYNC;
    }
</%def>

<%def name="place()">
    const int quad = id % 32 / 4;
    const int member = id % 4;
</%def>

kernel void ${name}(${chain.parameters()}) {
    local float staged[${"TOKENS * PITCH" if plan.staged_width else 4}]
        __attribute__((aligned(16)));
    local float vectors[${plan.vector_floats + 4}] __attribute__((aligned(16)));
    local real copies[${plan.copied_squares or 1}][2][32];
    terms += get_group_id(0) * ${starts[-1]};
    uint id = get_local_id(0);
    ${place()}
% for number, start in plan.vectors.items():
    SPREAD(i, ${16 * squares(sizes[number])})
        copy_one(vectors + ${start} + i, parameter${number} + min(i, ${sizes[number] - 1}),
                 i < ${sizes[number]});
% endfor
% for instruction in plan.instructions:
    % if instruction.arguments.get("copy") is not None:
    ${copy_weights(**instruction.arguments)}
    % endif
% endfor
    COMMIT_COPIES;

    for (int first = get_group_id(0) * TOKENS; first < rows; first += get_num_groups(0) * TOKENS) {
        // Or every instruction's addresses and weights are fetched before the loop, and spill.
        asm volatile("" : "+r"(id));
        ${place()}
        const int upper_token = first + id / 32 * 16 + quad;
        const bool is_first_tile = first == get_group_id(0) * TOKENS;
% for value in plan.values:
        real ${value.name}[2][${squares(value.width)}];
% endfor
% for instruction in plan.instructions:
        ${getattr(self, instruction.name)(**instruction.arguments)}
% endfor
    }
}
