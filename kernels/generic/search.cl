## Bisection of sorted[rows][length], for each of values[rows][count].

kernel void searchsorted(global long *found, global const ${element} *sorted,
                         global const ${element} *values, int total, int run, int count,
                         int length, int right) {
    const long first = (long)get_global_id(0) * run;
    for (long at = first; at < min(first + run, (long)total); at++) {
        global const ${element} *row = sorted + (uint)at / count * length;
        const ${element} value = values[at];
        int below = 0;  // elements that are known to come before the value; all do before a NaN
        for (int left = length; left > 0;) {
            const int step = left - left / 2;
            const ${element} probe = row[below + step - 1];
            below += (right ? probe > value : probe >= value) ? 0 : step;
            left /= 2;
        }
        found[at] = below;
    }
}
