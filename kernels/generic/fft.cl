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
<%namespace name="trigonometry" file="/include/trigonometry.cl"/>
## Stockham's mixed-radix FFT. Each stage goes from transforms of `done` points to transforms of
## `radix` times as many, between two buffers, and needs no reordering.
##
## A work-group transforms whole rows of n points. A longer series takes several launches, which
## are such stages themselves: their radix is n, and they go through global memory.
${real.declare(lanes)}
${teams.declare()}
${trigonometry.declare()}
#define IMAGINARY ${capacity}  // from a buffer's real parts to its imaginary ones
#define QUOTIENT(a, b) (int)(((a) + 0.5f) * (1.0f / (b)))  // exact for numbers of a buffer's size

// EACH visits the first `count` points j of every row. EACH_POINT does so with the row or the point
// moving faster, as global memory has them.
% if cpu:
// Each lane of a vector is in a row of its own. Spare lanes repeat the last row.
#define SPACE
#define OF_ROW(array) vload${lanes}(0, array)
#define EACH(count) for (int row = 0, j = 0; j < (count); j++)
#define EACH_POINT(count, by_row) EACH(count)
#define TO_REAL convert_float${lanes}
% else:
// Rows lie end to end, an odd distance apart so that they start in different banks.
#define SPACE local
#define OF_ROW(array) (array)[row]
#define EACH_PAIR(slow, slow_count, fast, fast_count) \
    for (int i = get_local_id(0), slow, fast; \
         slow = QUOTIENT(i, fast_count), fast = i - slow * (fast_count), slow < (slow_count); \
         i += ${group})
#define EACH(count) EACH_PAIR(row, here, j, count)
#define EACH_POINT(count, by_row) \
    EACH_PAIR(slow, by_row ? count : here, fast, by_row ? here : count) \
        for (int row = by_row ? fast : slow, j = by_row ? slow : fast, once = 1; once; once = 0)
#define TO_REAL (float)
% endif
#define POINT(buffer) (buffer)[row * (n | 1) + j]

// Each lane reads or writes at a place of its own, if it is valid.
INLINE real fetch(global const float *x, whole at, whole valid) {
% if cpu:
    if (all(valid & (at == at.s0 + LANE_INDEX))) {
        FETCH_AHEAD(x + at.s0 + 2 * LANES);  // for a later work-item: points lie far apart
        return load(x + at.s0, LANES);
    }
    if (!any(valid)) return 0;
    at = valid ? at : 0;
    return valid ? (real)(${", ".join(f"x[at.s{lane:x}]" for lane in range(lanes))}) : 0.0f;
% else:
    return valid ? x[at] : 0;
% endif
}

INLINE void put(real values, global float *y, whole at, whole valid) {
% if cpu:
    if (all(valid & (at == at.s0 + LANE_INDEX))) {
        FETCH_AHEAD(y + at.s0 + 2 * LANES);
        store(values, y + at.s0, LANES);
        return;
    }
    % for lane in range(lanes):
    if (valid.s${f"{lane:x}"}) y[at.s${f"{lane:x}"}] = values.s${f"{lane:x}"};
    % endfor
% else:
    if (valid) y[at] = values;
% endif
}

% if cpu:
// Dense rows go in and out faster as transposed squares. These move a whole number of them.
INLINE void transpose(real *square) {
    UNROLL for (int size = 1; size < LANES; size *= 2) {
        real mixed[LANES];
        UNROLL for (int k = 0; k < LANES / 2; k++) {
            mixed[k] = (real)(square[2 * k].even, square[2 * k + 1].even);
            mixed[k + LANES / 2] = (real)(square[2 * k].odd, square[2 * k + 1].odd);
        }
        UNROLL for (int k = 0; k < LANES; k++) square[k] = mixed[k];
    }
}

INLINE void fetch_squares(real *points, global const float *x, const int *starts, int count) {
    for (int j = 0; j < count && x; j += LANES) {
        real square[LANES];
        UNROLL for (int k = 0; k < LANES; k++) square[k] = load(x + starts[k] + j, LANES);
        transpose(square);
        UNROLL for (int k = 0; k < LANES; k++) points[j + k] = square[k];
    }
}

INLINE void put_squares(const real *points, global float *y, const int *starts, int count) {
    for (int j = 0; j < count && y; j += LANES) {
        real square[LANES];
        UNROLL for (int k = 0; k < LANES; k++) square[k] = points[j + k];
        transpose(square);
        UNROLL for (int k = 0; k < LANES; k++) store(square[k], y + starts[k] + j, LANES);
    }
}
% endif

// In the half spectrum of a real series, all but these also stand for their mirror image.
#define IS_OWN_MIRROR(point) (((point) == 0) | (total - (point) == (point)))

<%def name="butterflies(radix)">
    EACH(n / ${radix}) {
        const int k = j - QUOTIENT(j, done) * done;
        SPACE const real *in = from + row * (n | 1) + j;
        SPACE real *out = to + row * (n | 1) + (j - k) * ${radix} + k;
        const real re0 = in[0];
        const real im0 = in[IMAGINARY];
    % for r in range(1, radix):
        const float2 w${r} = vload2(${r} * k * turn, roots);
        in += n / ${radix};
        const real re${r} = in[0] * w${r}.x - in[IMAGINARY] * w${r}.y;
        const real im${r} = in[0] * w${r}.y + in[IMAGINARY] * w${r}.x;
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
    SPACE real buffers[4 * IMAGINARY];
    SPACE real *from = buffers;
    SPACE real *to = buffers + 2 * IMAGINARY;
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
    const int x_squared = ${int(cpu)} && apart == 1 && x_step == 1 ? x_length & -LANES : 0;
    const int y_squared = ${int(cpu)} && earlier == 1 && inner == 1 ? min(n, y_length) & -LANES : 0;
% if cpu:
    fetch_squares(from, x_real, x_starts, x_squared);
    fetch_squares(from + IMAGINARY, x_imag, x_starts, x_squared);
% endif
    SYNC;
    EACH_POINT(n, (apart > 1 || x_step > 1)) {
        const whole point = OF_ROW(x_points) + j * apart;
        const whole at = OF_ROW(x_starts) + point * x_step;
        const real weight = IS_OWN_MIRROR(point) ? (real)1 : (real)(1 + x_mirrored);
        real re = j < x_squared ? POINT(from) : fetch(x_real, at, point < x_length);
        real im = 0;
        if (x_imag)
            im = j < x_squared ? POINT(from + IMAGINARY) : fetch(x_imag, at, point < x_length);
        re *= weight;
        im *= weight * sign;
        if (earlier > 1) {
            const real angle = TO_REAL(OF_ROW(twiddles) * j) * (-2 * M_PI_F / (earlier * n));
            const real turned = re * cosine(angle) - im * sine(angle);
            im = re * sine(angle) + im * cosine(angle);
            re = turned;
        }
        POINT(from) = re;
        POINT(from + IMAGINARY) = im;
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
                SPACE const real *in = from + row * (n | 1) + (j - k) / radix + k % done;
                real re = 0;
                real im = 0;
                for (int r = 0, root = 0; r < radix; r++, in += n / radix) {
                    const float2 w = vload2(root, roots);
                    re += in[0] * w.x - in[IMAGINARY] * w.y;
                    im += in[0] * w.y + in[IMAGINARY] * w.x;
                    root += k * turn - (root + k * turn >= n ? n : 0);
                }
                POINT(to) = re;
                POINT(to + IMAGINARY) = im;
            }
        }
        SPACE real *written = to;
        to = from;
        from = written;
        done *= radix;
    }

    SYNC;
    EACH_POINT(min(n, y_length), (earlier > 1 || inner > 1)) {
        const whole point = OF_ROW(y_points) + j * earlier;
        const whole at = OF_ROW(y_starts) + point * inner;
        const real weight = scale * (IS_OWN_MIRROR(point) ? (real)1 : (real)(1 + y_mirrored));
        const real re = weight * POINT(from);
        real im = weight * sign * POINT(from + IMAGINARY);
        // Rounding must not give a real coefficient an angle of -pi.
        if (has_real_source) im = IS_OWN_MIRROR(point) ? 0.0f : im;
        if (j < y_squared) {
            POINT(from) = re;
            POINT(from + IMAGINARY) = im;
        } else {
            put(re, y_real, at, point < y_length);
            if (y_imag) put(im, y_imag, at, point < y_length);
        }
    }
% if cpu:
    SPREAD(row, per_group) y_starts[row] += y_points[row];
    put_squares(from, y_real, y_starts, y_squared);
    put_squares(from + IMAGINARY, y_imag, y_starts, y_squared);
% endif
}
