<%namespace name="real" file="/include/real.cl"/>
<%namespace name="teams" file="/include/team.cl"/>
<%namespace name="faults" file="/include/faults.cl"/>
## Blocked LU and Cholesky factorisation of [size][size] matrices, in place, by row operations.
##
## `lu` pivots along rows: the columns, in the sequence `order`, become L U, where U has a diagonal
## of ones. `cholesky` turns the upper triangle into the U of U^T U, and reads no other.
##
## A work-group takes a panel of rows. The launch for `step` eliminates panel step - 1 from those
## below it, and then factors panel `step`.
${real.declare(lanes)}
${teams.declare()}
${faults.declare()}
#define PANEL ${panel}
#define TILE ${tile}  // rows that share each load from the panel
#define ROW(r) (matrix + (r) * size)
#define MULTIPLIER(r, k) ${"ROW(r)[k]" if name == "lu" else "ROW(k)[r]"}
#define SPREAD_COLUMNS(c, first) \
    for (int c = (first) + get_local_id(0) * LANES; c < size; c += ${group} * LANES)

// Subtract multiples of `terms` rows, from row `first` on, in a vector of columns of other rows.
INLINE void eliminate(global float *matrix, int size, int first, const int terms, int top,
                      int bottom, int column) {
    const int left = size - column;
    for (; top < bottom; top += TILE) {
        real rest[TILE];
        UNROLL for (int i = 0; i < TILE; i++)
            rest[i] = load(ROW(min(top + i, bottom - 1)) + column, left);
        #pragma unroll 4
        for (int k = first; k < first + terms; k++) {
            const real u = load(ROW(k) + column, left);
            UNROLL for (int i = 0; i < TILE; i++)
                rest[i] -= MULTIPLIER(min(top + i, bottom - 1), k) * u;
        }
        UNROLL for (int i = 0; i < TILE; i++)
            if (top + i < bottom) store(rest[i], ROW(top + i) + column, left);
    }
}

% if name == "lu":
#define SWAP(type, a, b) { const type held = a; a = b; b = held; }

// The first place from k on with the row's largest magnitude.
INLINE int pivot_of(global const float *row, int size, int k, local float *scratch) {
    real largest = 0;
    real places = k;
    SPREAD_COLUMNS(c, k) {
        const real sizes = fabs(load(row + c, size - c));
        const real own = convert_float${lanes if lanes > 1 else ""}(c + LANE_INDEX);
        places = sizes > largest ? own : places;
        largest = sizes > largest ? sizes : largest;
    }
    const float best = team_max(lane_max(largest), ${group}, scratch);
    return team_min(lane_min(largest == best ? places : (real)size), ${group}, scratch);
}

// Turn a row's elements under the whole panel at `first` into its multipliers.
INLINE void find_multipliers(global float *matrix, int size, int first, int r) {
    float found[PANEL];
    UNROLL for (int k = 0; k < PANEL; k++) {
        found[k] = ROW(r)[first + k];
        UNROLL for (int j = 0; j < k; j++) found[k] -= found[j] * ROW(first + j)[first + k];
    }
    UNROLL for (int k = 0; k < PANEL; k++) ROW(r)[first + k] = found[k];
}

// `order` and `pivots` are [matrices][size]. One more step passes the last panel's swaps on.
kernel void lu(global float *matrices, global long *order, global long *pivots, int size,
               int panels, int step, global int *faults) {
    local float scratch[${group}];
% else:
kernel void cholesky(global float *matrices, int size, int panels, int step, global int *faults) {
% endif
    const int number = get_group_id(0) / panels;
    global float *matrix = matrices + number * size * size;
    const int own = (step + get_group_id(0)) % panels;  // the busiest panel starts first
    const int top = own * PANEL;
    const int bottom = min(top + PANEL, size);
    const int done = (step - 1) * PANEL;
    const bool is_below = step && own >= step;
% if name == "lu":
    order += number * size;
    pivots += number * size;
    SPREAD(i, step || own ? 0 : size) order[i] = i;
    SPREAD(i, step && own != step - 1 ? bottom - top : 0) {
        for (int k = done; k < min(done + PANEL, size); k++)
            SWAP(float, ROW(top + i)[k], ROW(top + i)[pivots[k]]);
        if (is_below) find_multipliers(matrix, size, done, top + i);
    }
    SYNC_GLOBAL;
% endif
    SPREAD_COLUMNS(c, is_below ? ${"step * PANEL" if name == "lu" else "top"} : size)
        eliminate(matrix, size, done, PANEL, top, bottom, c);
    SYNC_GLOBAL;

    for (int k = top; k < (own == step ? bottom : top); k++) {
% if name == "lu":
        const int best = pivot_of(ROW(k), size, k, scratch);
        SYNC_GLOBAL;
        SPREAD(i, bottom - top) SWAP(float, ROW(top + i)[k], ROW(top + i)[best]);
        if (get_local_id(0) == 0) {
            pivots[k] = best;
            SWAP(long, order[k], order[best]);
        }
        SYNC_GLOBAL;
        const float pivot = ROW(k)[k];
        if (pivot == 0) report(faults, SINGULAR, 0, 0);
        SPREAD_COLUMNS(c, k + 1) store(load(ROW(k) + c, size - c) / pivot, ROW(k) + c, size - c);
% else:
        const float root = sqrt(ROW(k)[k]);
        if (!(root > 0)) report(faults, SINGULAR, 0, 0);
        SYNC_GLOBAL;
        SPREAD_COLUMNS(c, k) store(load(ROW(k) + c, size - c) / root, ROW(k) + c, size - c);
        SYNC_GLOBAL;
% endif
        SPREAD_COLUMNS(c, k + 1) eliminate(matrix, size, k, 1, k + 1, bottom, c);
        SYNC_GLOBAL;
    }
}
