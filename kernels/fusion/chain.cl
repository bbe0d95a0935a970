<%!
from math import ceil
%>
<%namespace name="real" file="/include/real.cl"/>
<%namespace name="teams" file="/include/team.cl"/>
<%namespace name="formulas" file="/include/row_formulas.cl"/>
<%namespace name="trigonometry" file="/include/trigonometry.cl"/>
<%namespace name="registers" file="/include/registers.cl"/>
<%namespace name="fragments" file="/include/fragments.cl"/>
<%namespace name="chain" file="/include/chain.cl"/>
## A chain of per-token ops in one kernel, from a list of instructions (fusion/chain_program.py):
## each is a def below.
##
## A work-group takes TOKENS tokens at a time. Every value stays in `scratch`, one row per feature
## with the tokens along it, so all arithmetic is on whole vectors of tokens. A value is given as
## its first row and its width. On a GPU a work-item takes one token, but four in the linear maps,
## where that saves reads of local memory. A GPU keeps a copy of the parameters in local memory too.
## Those in `large` are too many for that, and go straight to NVIDIA's tensor cores.
${real.declare(numbers.lanes if cpu else 1)}
${trigonometry.declare()}
${teams.declare()}
% if cpu:
${registers.declare(numbers.lanes)}
% elif large:
${fragments.declare()}
#pragma max_registers ${numbers.max_registers}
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
#define EACH_SQUARE(unit, count) \
    _Pragma("unroll 1") for (uint unit = id / 32; unit < (count); unit += ${group // 32})
#define SET(cell, add, v) cell = (add) ? cell + (v) : (v)

// The schedule of row_formulas.cl: a team walks the features of one vector of tokens. It is one
// work-item, unless they can exchange values without barriers.
#define TEAM ${min(8, max(1, group // tokens)) if ptx else 1}
#define EACH \
    UNROLL for (int turn = 0, i = id % TEAM; turn < DIVIDE_UP(width, TEAM); turn++, i += TEAM) \
        if (width % TEAM == 0 || i < width)
#define AT(x) CELL(x + i, t)
#define FIRST(x) CELL(x, t)
#define PUT(y, v) SET(AT(y), add, v)
#define PUT_OPTIONAL(y, v) if (y >= 0) AT(y) = (v)
#define PARAMETER(p, absent) (real)(has_##p ? p[i] : absent)
#define ACROSS_TEAM(result, function) ${"result = function(result, TEAM, 0)" if ptx else ""}
#define SUM(result, v) real result = 0; EACH result += (v); ACROSS_TEAM(result, team_sum)
#define MAX(result, v) \
    real result = -INFINITY; EACH result = LARGER(result, v); ACROSS_TEAM(result, team_max)

## Where a parameter lies, or 0 for none. A GPU reads them from a copy in local memory.
<%def name="parameter(number)">\
% if number is None:
0\
% else:
${f"parameter{number}" if cpu else f"(copies + {copy_starts[number]})"}\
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

## to = the sum of `tensors`, of which the last may be null. Tokens past the end repeat the last
## one, with a gradient of zero, so that they stay finite and add nothing.
<%def name="read(to, tensors, is_gradient=False, add=False)">
    <% row = "(first + min(token, count - 1))" %>
% if cpu:
    for (int t = 0; t < VECTORS; t++)
        for (int start = 0; start < ${to.width}; start += LANES) {
            global const float *sources[] = {${", ".join(tensors)}};
            const int strides[] = {${", ".join(f"{x}_stride" for x in tensors)}};
            real square[LANES];
            UNROLL for (int lane = 0; lane < LANES; lane++) square[lane] = -0.0f;
            #pragma unroll 1
            for (int term = 0; term < ${len(tensors)} && (term == 0 || sources[term]); term++)
                UNROLL for (int lane = 0; lane < LANES; lane++) {
                    const int token = t * LANES + lane;
                    square[lane] +=
                        load(sources[term] + ${row} * strides[term] + start, ${to.width} - start);
                }
            transpose(square);
            const whole is_past = ${"t * LANES + LANE_INDEX >= count" if is_gradient else 0};
            UNROLL for (int i = 0; i < LANES; i++)
                if (start + i < ${to.width})
                    SET(CELL(${to.row} + start + i, t), ${int(add)}, is_past ? 0.0f : square[i]);
        }
% else:
    {
        ${spread_rows(to)}
        float found[${len(tensors)}][TURNS];  // all loads first, so that they overlap
        UNROLL for (int turn = 0; turn < TURNS; turn++) {
            const int token = TOKEN_OF(turn);
    % for term, x in enumerate(tensors):
            found[${term}][turn] =
                ${f"!{x} ? 0.0f : " if term else ""}${x}[${row} * ${x}_stride + FEATURE_OF(turn)];
    % endfor
        }
        UNROLL for (int turn = 0; turn < TURNS; turn++) {
            float total = ${" + ".join(f"found[{term}][turn]" for term in range(len(tensors)))};
            if (${int(is_gradient)} && TOKEN_OF(turn) >= count) total = 0;
            if (TOKEN_OF(turn) < TOKENS)
                SET(CELL(${to.row} + FEATURE_OF(turn), TOKEN_OF(turn)), ${int(add)}, total);
        }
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

## The same as `linear`, on tensor cores. A warp makes 16 outputs for 16 tokens, of which each quad
## has two neighbours.
<%def name="large_linear(to, source, weight, bias=None, activation=None, slope=0.0,
                         transposed=False, add=False)">
    EACH_SQUARE(unit, ${ceil(to.width / 16)} * TOKENS / 16) {
        const int o = unit / (TOKENS / 16);
        const int t = unit % (TOKENS / 16) * 16 + id % 32 / 4 * 2;
        sums total = {0};
        #pragma unroll ${numbers.unroll}
        for (int i = 0; i < ${ceil(source.width / 16)}; i++) {
            float2 pairs[4];
            UNROLL for (int n = 0; n < 4; n++) {
                const int input = 16 * i + id % 4 * 4 + n;
                const bool inside = ${source.width} % 16 == 0 || input < ${source.width};
                pairs[n] = inside ? *(local float2 *)&CELL(${source.row} + input, t) : 0.0f;
            }
            const float8 both = (float8)(pairs[0], pairs[1], pairs[2], pairs[3]);
            add_square(&total, both.even, both.odd,
                       load_weights(parameter${weight},
                                    ${fragments.map_of(to, source, transposed)}, o, i, id));
        }
        const float8 both = (float8)(row_of(total, 0), row_of(total, 1));
% for n in range(8):
        if (${to.width} % 16 == 0 || 16 * o + id % 4 * 4 + ${n % 4} < ${to.width}) {
            const int output = 16 * o + id % 4 * 4 + ${n % 4};
            const real a = both.s${n} + ${parameter(bias)}${"" if bias is None else "[output]"};
            const real b = ${slope}f;
            SET(CELL(${to.row} + output, t + ${n // 4}), ${int(add)}, ${activation or "a"});
        }
% endfor
    }
</%def>

## The same as `sum_tokens` for such a map's weight. A warp makes a square of its gradient.
<%def name="large_sum_tokens(number, g, x)">
    <% across = ceil(x.width / 16) %>
    EACH_SQUARE(unit, ${ceil(g.width / 16) * across}) {
        const linear_map map = ${fragments.map_of(g, x)};
        const int output = unit / ${across} * 16 + id % 32 / 4 * 2;
        const int row_of_x = unit % ${across} * 16 + id % 32 / 4 * 2;
        const int input = unit % ${across} * 16 + id % 4 * 4;
        global float *share = terms + ${starts[number]};
        const float8 earlier = earlier_share(share, map, output, input, !is_first_tile);
        sums total = {0};
        UNROLL for (int square = 0; square < TOKENS / 16; square++) {
            const int t = 4 * square + id % 4;
            add_square(&total, ${row_within(g, "output")}, ${row_within(g, "output + 1")},
                       (float8)(${row_within(x, "row_of_x")}, ${row_within(x, "row_of_x + 1")}));
        }
        add_to_share(share, map, output, input, earlier, total);
    }
</%def>

<%def name="row_within(value, row)">\
WIDE_CELL(${value.row} + ${f"min({row}, {value.width - 1})" if value.width % 16 else row}, t)\
</%def>

## to = weight·source + bias, then the activation. With `transposed` it is the way back.
## Meanwhile a CPU loads the tiles in `fetches` into its cache, at an even pace.
<%def name="linear(to, source, weight, bias=None, activation=None, slope=0.0, transposed=False,
                   add=False, fetches=())">
    <%
        # A work-item makes `block` outputs. On a GPU they may be fewer, to keep the group busy.
        blocks = ceil(to.width / numbers.max_outputs)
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
        for (int i = 0; i < ${source.width}; i++) {
% for tensor, width, tiles_ahead in fetches:
    <% pace = ceil(width * numbers.lanes / (ceil(to.width / block) * source.width)) %>
            FETCH_AHEAD(${tensor} + (first + ${tiles_ahead} * get_num_groups(0) * TOKENS) * ${width}
                        + ((size_t)unit * ${source.width} + i) * ${pace});
% endfor
            UNROLL for (int n = 0; n < ${block}; n++)
                sums[n] += ${parameter(weight)}[${place}] * WIDE_CELL(${source.row} + i, t);
        }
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
    SPREAD(unit, VECTORS * TEAM) {
        const int t = unit / TEAM;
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

## The three products of `weighted_sum`.
<%def name="mix_parts(to, weights, values, add=False)">
    ${contract(to, weights.width, weights, "n", values, f"n * {to.width} + i", add)}
</%def>
<%def name="scale_parts(to, weights, g, add=False)">
    ${contract(to, 1, weights, f"i / {g.width}", g, f"i % {g.width}", add)}
</%def>
<%def name="dot_parts(to, g, values, add=False)">
    ${contract(to, g.width, g, "n", values, f"i * {g.width} + n", add)}
</%def>

kernel void ${name}(${chain.parameters()}) {
    ${"" if cpu else "local"} real scratch[${program.scratch_rows} * PITCH]
        __attribute__((aligned(sizeof(wide))));
    terms += get_group_id(0) * ${starts[-1]};
% if not cpu:
    local float copies[${copy_starts[-1] + 1}];
    % for number, start in enumerate(copy_starts[:-1]):
        % if number not in large:
    <% size = sizes[number] %>
    UNROLL for (int turn = 0; turn < ${ceil(size / group)}; turn++) {
        const int i = turn * ${group} + get_local_id(0);
        if (i < ${size}) copies[${start} + i] = parameter${number}[i];
    }
        % endif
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
<% fetches = program.fetches(numbers.min_fetched_width) if cpu else {} %>\
% for at, instruction in enumerate(program.instructions):
        ${"SYNC;" if instruction.waits else ""}
        <% number = instruction.arguments.get("weight", instruction.arguments.get("number")) %>
        <% define = getattr(self, "large_" * (number in large) + instruction.name) %>\
        ${define(**instruction.arguments, **{"fetches": fetches[at]} if at in fetches else {})}
% endfor
    }
}
