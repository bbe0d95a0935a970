<%! import math %>
<%namespace name="real" file="/include/real.cl"/>
<%namespace name="teams" file="/include/team.cl"/>
## The discrete Fourier transform of rows that fit a work-group's memory: Stockham's mixed-radix
## FFT, which goes back and forth between two buffers and needs no reordering.
${real.declare(1)}
${teams.declare()}
% if cpu:
// Each lane of a vector is in a row of its own.
typedef float${lanes} part;
#define SPACE
#define AT(buffer, row, k) ((float *)(buffer))[(k) * ${lanes} + (row)]
#define EACH(count) for (int row = 0, j = 0; j < (count); j++)
% else:
// Rows lie end to end, an odd distance apart so that they start in different banks.
typedef float part;
#define SPACE local
#define AT(buffer, row, k) (buffer)[(row) * (n | 1) + (k)]
#define EACH(count) \
    for (uint i = get_local_id(0), row, j; row = i / (count), j = i - row * (count), \
         row < per_group; i += ${group})
% endif
#define IMAGINARY ${capacity}  // from a buffer's real parts to its imaginary ones

// Visit a group's rows in the order of memory, where `step` parts two elements of a row.
% if cpu:
#define EACH_ELEMENT(count, step) for (int row = 0; row < per_group; row++) \
    for (int k = 0, outer = (first + row) / inner, column = (first + row) % inner; \
         k < (count) && first + row < rows; k++)
% else:
#define EACH_ELEMENT(count, step) \
    for (uint i = get_local_id(0), row, k, outer, column; \
         row = (step) > 1 ? i % here : i / (count), k = (step) > 1 ? i / here : i % (count), \
         outer = (first + row) / inner, column = (first + row) % inner, \
         i < here * (count); i += ${group})
% endif

// In the half spectrum of a real series, all but these also stand for their mirror image.
#define IS_OWN_MIRROR(k) ((k) == 0 || 2 * (k) == n)

## One stage: from transforms of `done` points to transforms of `radix` times as many.
<%def name="butterflies(radix)">
    EACH(n / ${radix}) {
        const int k = j % done;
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
<%!
    def rotated_sum(angles, own, other, sign):
        """One part of the sum of numbers that are each turned by an angle."""
        terms = [(math.cos(angle), f"{own}{r}") for r, angle in enumerate(angles)]
        terms += [(sign * math.sin(angle), f"{other}{r}") for r, angle in enumerate(angles)]
        return " + ".join(f"{by:.9f}f * {name}" for by, name in terms if abs(by) > 1e-9)
%>

// x is [outer][x_length][inner] and y is [outer][y_length][inner]; a real one has no imaginary
// array. x is filled with zeros up to n, and y is cut. roots[k] is the pair exp(-2 pi i k / n).
// The inverse transform is the forward one between conjugates.
kernel void fft(global float *y_real, global float *y_imag, global const float *x_real,
                global const float *x_imag, global const float *roots, int rows, int per_group,
                int inner, int n, int x_length, int x_mirrored, int x_outer_stride, int x_step,
                int x_inner_stride, int y_length, int y_mirrored, int inverse, float scale) {
    SPACE part buffers[4 * IMAGINARY];
    SPACE part *from = buffers;
    SPACE part *to = buffers + 2 * IMAGINARY;
    const int first = get_group_id(0) * per_group;
    const int here = min(per_group, rows - first);
    const float sign = inverse ? -1 : 1;

    SPREAD(i, ${"n" if cpu else "per_group * (n | 1)"}) from[i] = from[i + IMAGINARY] = 0;
    SYNC;
    EACH_ELEMENT(x_length, x_step) {
        const int at = outer * x_outer_stride + column * x_inner_stride + k * x_step;
        const float weight = x_mirrored && !IS_OWN_MIRROR(k) ? 2 : 1;
        AT(from, row, k) = weight * x_real[at];
        if (x_imag) AT(from + IMAGINARY, row, k) = weight * sign * x_imag[at];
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
    EACH_ELEMENT(y_length, inner) {
        const int at = (outer * y_length + k) * inner + column;
        const float weight = y_mirrored && !IS_OWN_MIRROR(k) ? 2 * scale : scale;
        y_real[at] = weight * AT(from, row, k);
        // Rounding must not give a real coefficient an angle of -pi.
        const bool is_real = !x_imag && IS_OWN_MIRROR(k);
        if (y_imag) y_imag[at] = is_real ? 0 : weight * sign * AT(from + IMAGINARY, row, k);
    }
}
