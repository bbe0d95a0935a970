<%!
from itertools import pairwise
from math import ceil
%>
<%namespace name="real" file="/include/real.cl"/>
<%namespace name="teams" file="/include/team.cl"/>
<%namespace name="formulas" file="/include/row_formulas.cl"/>
<%namespace name="trigonometry" file="/include/trigonometry.cl"/>
<%namespace name="registers" file="/include/registers.cl"/>
## A chain of per-token ops in one kernel, from a list of instructions (fusion/chain_program.py):
## each is a def below.
##
## A work-group takes TOKENS tokens at a time. Every value stays in `scratch`, one row per feature
## with the tokens along it, so all arithmetic is on whole vectors of tokens. A value is given as
## its first row and its width. On a GPU a work-item takes one token, but four in the linear maps,
## where that saves reads of local memory.
${real.declare(16 if cpu else 1)}
${trigonometry.declare()}
${teams.declare()}
% if cpu:
${registers.declare()}
% endif
#define TOKENS ${tokens}
#define VECTORS (TOKENS / LANES)
#define PITCH (VECTORS + ${0 if cpu else 4})  // the padding spreads a GPU's rows over its banks
#define CELL(row, t) scratch[(row) * PITCH + (t)]
% if cpu:
#define wide real
#define WIDES VECTORS
#define WIDE_CELL CELL
#define WIDE_SUM lane_sum
% else:
#define wide float4
#define WIDES (TOKENS / 4)
#define WIDE_CELL(row, t) ((local float4 *)&CELL(row, 0))[t]
#define WIDE_SUM(v) (((v).x + (v).y) + ((v).z + (v).w))
% endif
#undef SPREAD
#define SPREAD(i, count) _Pragma("unroll 1") for (uint i = id; i < (count); i += ${group})
#define SET(cell, add, v) cell = (add) ? cell + (v) : (v)

// The schedule of row_formulas.cl: one work-item walks the features of one vector of tokens.
#define EACH UNROLL for (int i = 0; i < width; i++)
#define AT(x) CELL(x + i, t)
#define FIRST(x) CELL(x, t)
#define PUT(y, v) SET(AT(y), add, v)
#define PUT_OPTIONAL(y, v) if (y >= 0) AT(y) = (v)
#define PARAMETER(p, absent) (real)(has_##p ? p[i] : absent)
#define SUM(result, v) real result = 0; EACH result += (v)
#define MAX(result, v) real result = -INFINITY; EACH result = LARGER(result, v)

## Where a parameter lies, or 0 for none. A GPU reads them from a copy in local memory.
<%def name="parameter(number)">\
% if number is None:
0\
% else:
${f"parameter{number}" if cpu else f"(copies + {starts[number]})"}\
% endif
</%def>

## How a GPU's work-items share out a value on its way to or from memory. Where it can, a warp
## takes 8 features of 4 tokens: whole memory sectors, and 32 different banks.
<%def name="spread_rows(value)">
    <%
        in_eights = value.width > 8 and value.width % 8 == 0 and tokens * value.width % group == 0
        at = f"(uint)((turn) * {group} + id)"
    %>
#undef TOKEN_OF
#undef FEATURE_OF
    enum { TURNS = DIVIDE_UP(TOKENS * ${value.width}, ${group}) };
% if in_eights:
#define TOKEN_OF(turn) (int)(${at} / 8 % TOKENS)
#define FEATURE_OF(turn) (int)(${at} / (8 * TOKENS) * 8 + id % 8)
% else:
#define TOKEN_OF(turn) (int)(${at} / ${value.width})
#define FEATURE_OF(turn) (int)(${at} % ${value.width})
% endif
</%def>

## to = the sum of `tensors`. Tokens past the end repeat the last one, with a gradient of zero, so
## that they stay finite and add nothing.
<%def name="read(to, tensors, is_gradient=False, add=False)">
    <%
        def total(feature, count):
            rows = (f"{x} + (first + min(token, count - 1)) * {x}_stride" for x in tensors)
            loads = " + ".join(f"load({row} + {feature}, {count})" for row in rows)
            return f"token < count ? {loads} : 0.0f" if is_gradient else loads
    %>
% if cpu:
    for (int t = 0; t < VECTORS; t++)
        for (int start = 0; start < ${to.width}; start += LANES) {
            real square[LANES];
            UNROLL for (int lane = 0; lane < LANES; lane++) {
                const int token = t * LANES + lane;
                square[lane] = ${total("start", f"{to.width} - start")};
            }
            transpose(square);
            UNROLL for (int i = 0; i < LANES; i++)
                if (start + i < ${to.width})
                    SET(CELL(${to.row} + start + i, t), ${int(add)}, square[i]);
        }
% else:
    {
        ${spread_rows(to)}
        float found[TURNS];  // all loads first, so that they overlap
        UNROLL for (int turn = 0; turn < TURNS; turn++) {
            const int token = TOKEN_OF(turn);
            found[turn] = ${total("FEATURE_OF(turn)", 1)};
        }
        UNROLL for (int turn = 0; turn < TURNS; turn++)
            if (TOKEN_OF(turn) < TOKENS)
                SET(CELL(${to.row} + FEATURE_OF(turn), TOKEN_OF(turn)), ${int(add)}, found[turn]);
    }
% endif
</%def>

<%def name="write(source, tensor)">
% if cpu:
    for (int t = 0; t * LANES < count; t++)
        for (int start = 0; start < ${source.width}; start += LANES) {
            real square[LANES];
            UNROLL for (int i = 0; i < LANES; i++)
                square[i] = CELL(${source.row} + min(start + i, ${source.width - 1}), t);
            transpose(square);
            for (int lane = 0; lane < min(LANES, count - t * LANES); lane++)
                store(square[lane],
                      ${tensor} + (first + t * LANES + lane) * ${source.width} + start,
                      ${source.width} - start);
        }
% else:
    {
        ${spread_rows(source)}
        UNROLL for (int turn = 0; turn < TURNS; turn++)
            if (TOKEN_OF(turn) < count)
                ${tensor}[(first + TOKEN_OF(turn)) * ${source.width} + FEATURE_OF(turn)] =
                    CELL(${source.row} + FEATURE_OF(turn), TOKEN_OF(turn));
    }
% endif
</%def>

## to = weight·source + bias, then the activation. With `transposed` it is the way back.
<%def name="linear(to, source, weight, bias=None, activation=None, slope=0.0, transposed=False,
                   add=False)">
    <%
        # A work-item makes `block` outputs. On a GPU they may be fewer, to keep the group busy.
        blocks = ceil(to.width / max_outputs)
        if not cpu:
            blocks = max(blocks, min(to.width, group * 4 // tokens))
        block = ceil(to.width / blocks)
        gpu_unroll = 9 if source.width % 9 == 0 else 8
        lanes = [""] if cpu else [".x", ".y", ".z", ".w"]
        place = f"i * {to.width} + OUTPUT(n)" if transposed else f"OUTPUT(n) * {source.width} + i"
    %>
#undef OUTPUT
#define OUTPUT(n) ${f"min(top + n, {to.width - 1})" if to.width % block else "(top + n)"}
    SPREAD(unit, ${ceil(to.width / block)} * WIDES) {
        const int top = unit / WIDES * ${block};
        const int t = unit % WIDES;
        wide sums[${block}];
        UNROLL for (int n = 0; n < ${block}; n++)
            sums[n] = ${parameter(bias)}${"" if bias is None else "[OUTPUT(n)]"};
        #pragma unroll ${1 if cpu else gpu_unroll}
        for (int i = 0; i < ${source.width}; i++)
            UNROLL for (int n = 0; n < ${block}; n++)
                sums[n] += ${parameter(weight)}[${place}] * WIDE_CELL(${source.row} + i, t);
        UNROLL for (int n = 0; n < ${block}; n++) {
% for lane in lanes if activation else []:
            {
                const real a = sums[n]${lane};
                const real b = ${slope}f;
                sums[n]${lane} = ${activation};
            }
% endfor
            if (top + n < ${to.width})
                SET(WIDE_CELL(${to.row} + top + n, t), ${int(add)}, sums[n]);
        }
    }
</%def>

## Adds this tile's sum over tokens of g[o] * x[i], or of g[o] alone, to the group's share of a
## parameter's gradient.
<%def name="sum_tokens(number, g, x=None)">
    <%
        inputs = x.width if x else 1
        # Rows of g that share a read of x.
        block = max(n for n in (1, 2, 3, 4) if g.width % n == 0) if x else 1
        times_x = f" * WIDE_CELL({x.row} + i, t)" if x else ""
    %>
    SPREAD(unit, ${g.width // block * inputs}) {
        const int top = unit / ${inputs} * ${block};
        const int i = unit % ${inputs};
        global float *share = terms + ${starts[number]} + top * ${inputs} + i;
        float earlier[${block}];
        wide sums[${block}] = {0};
        UNROLL for (int n = 0; n < ${block}; n++)
            earlier[n] = is_first_tile ? 0 : share[n * ${inputs}];
        #pragma unroll 4
        for (int t = 0; t < WIDES; t++)
            UNROLL for (int n = 0; n < ${block}; n++)
                sums[n] += WIDE_CELL(${g.row} + top + n, t)${times_x};
        UNROLL for (int n = 0; n < ${block}; n++)
            share[n * ${inputs}] = earlier[n] + WIDE_SUM(sums[n]);
    }
</%def>

## to = an expression of single letters, each a value or a number.
<%def name="elementwise(to, expression, add=False, **operands)">
    SPREAD(unit, ${to.width} * VECTORS) {
        const int i = unit / VECTORS;
        const int t = unit % VECTORS;
% for letter, operand in operands.items():
        const real ${letter} = ${f"AT({operand.row})" if hasattr(operand, "row") else operand};
% endfor
        typedef real value;
        SET(AT(${to.row}), ${int(add)}, ${expression});
    }
</%def>

## One of row_formulas.cl, on the named values.
<%def name="row_formula(formula, variant, weight=None, bias=None, eps=0.0, add=False, **values)">
    SPREAD(t, VECTORS) {
% for key, value in values.items():
        enum { ${key} = ${-1 if value is None else value.row} };
% endfor
        enum { width = ${next(iter(values.values())).width}, add = ${int(add)} };
        enum { has_weight = ${int(weight is not None)}, has_bias = ${int(bias is not None)} };
        ${"global" if cpu else "local"} const float *weight = ${parameter(weight)};
        ${"global" if cpu else "local"} const float *bias = ${parameter(bias)};
        const float eps = ${eps}f;
        ${getattr(formulas, formula)(variant)}
    }
</%def>

## to[i] = the sum over n < count of a * b, whose rows are expressions of i and n.
<%def name="contract(to, count, a, a_row, b, b_row, add=False)">
    SPREAD(unit, ${to.width} * VECTORS) {
        const int i = unit / VECTORS;
        const int t = unit % VECTORS;
        real sum = 0;
        for (int n = 0; n < ${count}; n++)
            sum += CELL(${a.row} + ${a_row}, t) * CELL(${b.row} + ${b_row}, t);
        SET(AT(${to.row}), ${int(add)}, sum);
    }
</%def>

// terms[group] is a work-group's share of all the parameters' gradients.
kernel void ${name}(
    global float *terms,
% for tensor in written:
    global float *${tensor},
% endfor
% for tensor in read_tensors:
    global const float *${tensor}, int ${tensor}_stride,
% endfor
% for number in range(len(starts) - 1):
    global const float *parameter${number},
% endfor
    int rows
) {
    ${"" if cpu else "local"} real scratch[${program.scratch_rows} * PITCH]
        __attribute__((aligned(sizeof(wide))));
    terms += get_group_id(0) * ${starts[-1]};
% if not cpu:
    local float copies[${starts[-1] + 1}];
    % for number, (start, end) in enumerate(pairwise(starts)):
    UNROLL for (int turn = 0; turn < ${ceil((end - start) / group)}; turn++) {
        const int i = turn * ${group} + get_local_id(0);
        if (i < ${end - start}) copies[${start} + i] = parameter${number}[i];
    }
    % endfor
% endif
    for (int first = get_group_id(0) * TOKENS; first < rows; first += get_num_groups(0) * TOKENS) {
        const int count = min(TOKENS, rows - first);
        const bool is_first_tile = first == get_group_id(0) * TOKENS;
% if not cpu:
#ifdef POCL_DEVICE_ADDRESS_BITS
        volatile  // PoCL miscompiles related conditions on the two sides of a barrier
#endif
% endif
        int id = ${0 if cpu else "get_local_id(0)"};
% if ptx:
        // Or every instruction's addresses are worked out before the loop, and spill.
        asm volatile("" : "+r"(id));
% endif
% for instruction in program.instructions:
        ${"SYNC;" if instruction.waits else ""}
        ${getattr(self, instruction.name)(**instruction.arguments)}
% endfor
    }
}
