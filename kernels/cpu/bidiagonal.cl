<%namespace name="real" file="/include/real.cl"/>
## A head start for Jacobi's method on a CPU: the left singular vectors, by Golub and Kahan's
## bidiagonalisation and shifted QR steps. Jacobi's sweeps mend whatever has not converged, so all
## that must hold here is that the result is orthogonal.
${real.declare(16)}
#define MAX_ROWS ${max_rows}
#define MAX_STEPS 6  // for each singular value, which needs about two
#define TINY 1e-30f  // a square that has lost its digits
#define EACH(i, count) for (int i = 0; i < (count); i += LANES)

// Turn x into a v such that I - v v^T reflects x onto its first axis, and return its place there.
INLINE float make_reflector(global float *x, int stride, int count) {
    real squares = 0;
    EACH(i, count) {
        const real part = load_strided(x + i * stride, stride, count - i);
        squares += part * part;
    }
    const float square = lane_sum(squares);
    const float place = -copysign(sqrt(square), *x);
    const float scale = square > TINY ? 1 / sqrt(square - place * *x) : 0;
    *x -= place;
    for (int i = 0; i < count; i++) x[i * stride] *= scale;
    return place;
}

// x -= (x . v) v
INLINE void reflect_row(global float *x, global const float *v, int count) {
    real sum = 0;
    EACH(i, count) sum += load(x + i, count - i) * load(v + i, count - i);
    const float share = lane_sum(sum);
    EACH(i, count)
        store(load(x + i, count - i) - share * load(v + i, count - i), x + i, count - i);
}

// Likewise each column of [rows][count], whose rows are `pitch` apart.
INLINE void reflect_columns(global float *x, int pitch, int count, const float *v, int rows) {
    EACH(first, count) {
        real share = 0;
        for (int r = 0; r < rows; r++) share += v[r] * load(x + r * pitch + first, count - first);
        for (int r = 0; r < rows; r++) {
            global float *at = x + r * pitch + first;
            store(load(at, count - first) - v[r] * share, at, count - first);
        }
    }
}

// The cosine and sine that turn (f, g) onto the first axis, and its length.
INLINE float3 givens(float f, float g) {
    const float square = f * f + g * g;
    const float size = sqrt(square);
    return square > TINY ? (float3)(f / size, g / size, size) : (float3)(1, 0, f);
}

// One QR step on d and e from `first` to `last`, which chases a bulge down the diagonal.
INLINE void qr_step(float *d, float *e, int first, int last, global float *basis, int rows) {
    // Wilkinson's shift: the eigenvalue of the last 2 x 2 block of B B^T nearest its last element.
    const float corner = d[last] * d[last] + e[last - 1] * e[last - 1];
    const float above = last - 1 > first ? e[last - 2] : 0;
    const float gap = (d[last - 1] * d[last - 1] + above * above - corner) / 2;
    const float beside = d[last - 1] * e[last - 1];
    const float shift = corner - beside / (gap + copysign(hypot(gap, beside) + TINY, gap)) * beside;
    float f = d[first] * d[first] - shift;
    float g = d[first] * e[first];
    for (int k = first; k < last; k++) {
        const float3 left = givens(f, g);
        if (k > first) e[k - 1] = left.z;
        const float3 right = givens(left.x * d[k] + left.y * e[k], left.y * d[k + 1]);
        const float off = left.x * e[k] - left.y * d[k];
        const float next = left.x * d[k + 1];
        d[k] = right.z;
        d[k + 1] = right.x * next - right.y * off;
        f = right.x * off + right.y * next;
        g = right.y * e[k + 1];
        e[k + 1] *= right.x;
        EACH(i, rows) {
            global float *at = basis + k * rows + i;
            const real x = load(at, rows - i);
            const real y = load(at + rows, rows - i);
            store(left.x * x + left.y * y, at, rows - i);
            store(left.x * y - left.y * x, at + rows, rows - i);
        }
    }
    e[last - 1] = f;
}

// `a` is [matrices][rows][columns], no taller than wide, and is used up. `basis` is
// [matrices][rows][rows], and undergoes the operations on a's rows.
kernel void bidiagonal(global float *a, global float *basis, int rows, int columns) {
    a += get_group_id(0) * rows * columns;
    basis += get_group_id(0) * rows * rows;
    float d[MAX_ROWS];  // the diagonal of B
    float e[MAX_ROWS];  // and the one below it
    float v[MAX_ROWS];
    for (int k = 0; k < rows; k++) {
        global float *corner = a + k * columns + k;
        const int below = rows - k - 1;
        d[k] = make_reflector(corner, 1, columns - k);
        for (int r = 1; r <= below; r++) reflect_row(corner + r * columns, corner, columns - k);
        e[k] = below ? make_reflector(corner + columns, columns, below) : 0;
        for (int r = 0; r < below; r++) v[r] = corner[(r + 1) * columns];
        reflect_columns(corner + columns + 1, columns, columns - k - 1, v, below);
        reflect_columns(basis + (k + 1) * rows, rows, rows, v, below);
    }
    for (int last = rows - 1; last > 0; last--) {
        for (int step = 0; step < MAX_STEPS; step++) {
            int first = last;
            while (first
                   && fabs(e[first - 1]) > FLT_EPSILON * (fabs(d[first - 1]) + fabs(d[first])))
                first--;
            if (first == last) break;
            qr_step(d, e, first, last, basis, rows);
        }
    }
}
