<%!
    import math

    def rotated_sum(angles, own, other, sign):
        """One part of the sum of numbers that are each turned by an angle."""
        terms = [(math.cos(angle), f"{own}{r}") for r, angle in enumerate(angles)]
        terms += [(sign * math.sin(angle), f"{other}{r}") for r, angle in enumerate(angles)]
        return " + ".join(f"{by:.9f}f * {name}" for by, name in terms if abs(by) > 1e-9)
%>
<%namespace name="real" file="/include/real.cl"/>
<%namespace name="teams" file="/include/team.cl"/>
## Stockham's mixed-radix FFT. Each stage goes from transforms of `done` points to transforms of
## `radix` times as many, between two buffers, and needs no reordering.
##
## A work-group transforms whole rows of n points. A longer series takes several launches, which
## are such stages themselves: their radix is n, and they go through global memory.
${real.declare(1)}
${teams.declare()}
#define IMAGINARY ${capacity}  // from a buffer's real parts to its imaginary ones
#define QUOTIENT(a, b) (int)(((a) + 0.5f) * (1.0f / (b)))  // exact for numbers of a buffer's size

// EACH visits (row, j) for j < count, in whole `part`s. EACH_POINT visits (row, k) in floats,
// with k or the row moving faster, as global memory has them.
% if cpu:
// Each lane of a vector is in a row of its own.
typedef float${lanes} part;
#define SPACE
#define AT(buffer, row, k) ((float *)(buffer))[(k) * ${lanes} + (row)]
#define OF_ROW(array) convert_float${lanes}(vload${lanes}(0, array))
#define EACH(count) for (int row = 0, j = 0; j < (count); j++)
#define EACH_POINT(count, by_row) \
    for (int k = 0; k < (count); k++) UNROLL for (int row = 0; row < ${lanes}; row++) if (row < here)
% else:
// Rows lie end to end, an odd distance apart so that they start in different banks.
typedef float part;
#define SPACE local
#define AT(buffer, row, k) (buffer)[(row) * (n | 1) + (k)]
#define OF_ROW(array) (float)(array)[row]
#define EACH(count) EACH_PAIR(row, here, j, count)
#define EACH_PAIR(slow, slow_count, fast, fast_count) \
    for (int i = get_local_id(0), slow, fast; \
         slow = QUOTIENT(i, fast_count), fast = i - slow * (fast_count), slow < (slow_count); \
         i += ${group})
#define EACH_POINT(count, by_row) \
    EACH_PAIR(slow, by_row ? count : here, fast, by_row ? here : count) \
        for (int row = by_row ? fast : slow, k = by_row ? slow : fast, once = 1; once; once = 0)
% endif

// In the half spectrum of a real series, all but these also stand for their mirror image.
#define IS_OWN_MIRROR(point) ((point) == 0 || total - (point) == (point))

<%def name="butterflies(radix)">
    EACH(n / ${radix}) {
        const int k = j - QUOTIENT(j, done) * done;
        SPACE const part *in = from + row * (n | 1) + j;
        SPACE part *out = to + row * (n | 1) + (j - k) * ${radix} + k;
        const part re0 = in[0];
        const part im0 = in[IMAGINARY];
    % for r in range(1, radix):
        const float2 w${r} = vload2(${r} * k * turn, roots);
        in += n / ${radix};
        const part re${r} = in[0] * w${r}.x - in[IMAGINARY] * w${r}.y;
        const part im${r} = in[0] * w${r}.y + in[IMAGINARY] * w${r}.x;
    % endfor
    % for q in range(radix):
        <% angles = [-2 * math.pi * r * q / radix for r in range(radix)] %>
        out[${q} * done] = ${rotated_sum(angles, "re", "im", -1)};
        out[${q} * done + IMAGINARY] = ${rotated_sum(angles, "im", "re", 1)};
    % endfor
    }
</%def>

// x is [outer][x_length][inner] and y is [outer][y_length][inner]; a real one has no imaginary
// array. x is filled with zeros up to `total` points, and y is cut. Earlier launches have made
// transforms of `earlier` points. roots[k] is the pair exp(-2 pi i k / n). The inverse transform
// is the forward one between conjugates.
kernel void fft(global float *y_real, global float *y_imag, global const float *x_real,
                global const float *x_imag, global const float *roots, int rows, int per_group,
                int inner, int n, int total, int earlier, int x_length, int x_mirrored,
                int x_outer_stride, int x_step, int x_inner_stride, int y_length, int y_mirrored,
                int has_real_source, int inverse, float scale) {
    SPACE part buffers[4 * IMAGINARY];
    SPACE part *from = buffers;
    SPACE part *to = buffers + 2 * IMAGINARY;
    const int here = min(per_group, rows - (int)get_group_id(0) * per_group);
    const int apart = total / n;  // two points of a row, in x
    const float sign = inverse ? -1 : 1;

    // For each row: where its series starts, its first point there, and its twiddle factor's step.
% for array in ("x_starts", "x_points", "y_starts", "y_points", "twiddles"):
    SPACE int ${array}[${max_rows}];
% endfor
    SPREAD(row, per_group) {
        const int number = get_group_id(0) * per_group + min(row, here - 1);
        const int column = number % inner;
        const int point = number / inner % apart;
        const int outer = number / inner / apart;
        x_starts[row] = outer * x_outer_stride + column * x_inner_stride;
        x_points[row] = point;
        twiddles[row] = point % earlier;
        y_starts[row] = outer * y_length * inner + column;
        y_points[row] = (point - point % earlier) * n + point % earlier;
    }
% if cpu:
    for (int k = 0; k < n && here < per_group; k++) from[k] = from[k + IMAGINARY] = 0;
% endif
    SYNC;
    EACH_POINT(n, (apart > 1 || x_step > 1)) {
        const int point = x_points[row] + k * apart;
        const int at = x_starts[row] + point * x_step;
        const float weight = x_mirrored && !IS_OWN_MIRROR(point) ? 2 : 1;
        AT(from, row, k) = point < x_length ? weight * x_real[at] : 0;
        AT(from + IMAGINARY, row, k) = point < x_length && x_imag ? weight * sign * x_imag[at] : 0;
    }
    SYNC;
    EACH(earlier > 1 ? n : 1) if (earlier > 1) {
        SPACE part *point = from + row * (n | 1) + j;
        const part half_turns = OF_ROW(twiddles) * (float)j * (-2.0f / (earlier * n));
        const part re = point[0];
        const part im = point[IMAGINARY];
        point[0] = re * cospi(half_turns) - im * sinpi(half_turns);
        point[IMAGINARY] = re * sinpi(half_turns) + im * cospi(half_turns);
    }

    for (int done = 1; done < n;) {
        const int left = n / done;
        int radix = left % 4 ? 2 : 4;
        while (left % radix) radix++;
        const int turn = left / radix;  // from one twiddle factor to the next, in `roots`
        SYNC;
    % for radix in (4, 2, 3, 5):
        ${"" if loop.first else "else "}if (radix == ${radix}) {
            ${butterflies(radix)}
        }
    % endfor
        else {  // any other prime: a plain sum for each result
            EACH(n) {
                const int k = j % (done * radix);
                SPACE const part *in = from + row * (n | 1) + (j - k) / radix + k % done;
                part re = 0;
                part im = 0;
                for (int r = 0, root = 0; r < radix; r++, in += n / radix) {
                    const float2 w = vload2(root, roots);
                    re += in[0] * w.x - in[IMAGINARY] * w.y;
                    im += in[0] * w.y + in[IMAGINARY] * w.x;
                    root += k * turn - (root + k * turn >= n ? n : 0);
                }
                to[row * (n | 1) + j] = re;
                to[row * (n | 1) + j + IMAGINARY] = im;
            }
        }
        SPACE part *written = to;
        to = from;
        from = written;
        done *= radix;
    }

    SYNC;
    EACH_POINT(min(n, y_length), (earlier > 1 || inner > 1)) {
        const int point = y_points[row] + k * earlier;
        const int at = y_starts[row] + point * inner;
        const float weight = y_mirrored && !IS_OWN_MIRROR(point) ? 2 * scale : scale;
        // Rounding must not give a real coefficient an angle of -pi.
        const bool is_real = has_real_source && IS_OWN_MIRROR(point);
        const float imaginary = is_real ? 0 : weight * sign * AT(from + IMAGINARY, row, k);
        if (point < y_length) y_real[at] = weight * AT(from, row, k);
        if (point < y_length && y_imag) y_imag[at] = imaginary;
    }
}
