## Softmax and the normalisations, forward and backward, for one row of `width` elements.
##
## x is the input, y the output, g the output's gradient and dx the input's. The schedule (rows.cl,
## or chain.cl) says how to walk a row: EACH loops over it, AT reads, FIRST reads its first
## element, PUT writes, and SUM and MAX declare a reduction's result.

<%def name="softmax(log)">
    MAX(row_max, AT(x));
    SUM(total, fast_exp(AT(x) - row_max));
% if log:
    const real log_total = log(total);
    EACH PUT(y, AT(x) - row_max - log_total);
% else:
    const real share = 1 / total;
    EACH PUT(y, fast_exp(AT(x) - row_max) * share);
% endif
</%def>

<%def name="softmax_backward(log)">
% if log:
    SUM(total, AT(g));
    EACH PUT(dx, AT(g) - fast_exp(AT(y)) * total);
% else:
    SUM(delta, AT(g) * AT(y));
    EACH PUT(dx, AT(y) * (AT(g) - delta));
% endif
</%def>

## Layer normalisation if centered, else RMS normalisation. Two passes, since E[x²] - E[x]² cancels.
## The mean is summed around the first element, which makes that of a flat row exact.
<%def name="moments(centered)">
% if centered:
    const real first = FIRST(x);
    SUM(total, AT(x) - first);
    const real mean = first + total / (float)width;
% else:
    const real mean = 0;
% endif
    SUM(squares, (AT(x) - mean) * (AT(x) - mean));
    const real rstd = rsqrt(squares / (float)width + eps);
</%def>

<%def name="normalize(centered)">
    ${moments(centered)}
    EACH PUT(y, (AT(x) - mean) * rstd * PARAMETER(weight, 1.0f) + PARAMETER(bias, 0.0f));
</%def>

## The weight's gradient is the sum of weight_terms over all rows, and the bias's that of g.
<%def name="normalize_backward(centered)">
    ${moments(centered)}
    SUM(dot_total, AT(g) * PARAMETER(weight, 1.0f) * (AT(x) - mean) * rstd);
% if centered:
    SUM(g_total, AT(g) * PARAMETER(weight, 1.0f));
% else:
    const real g_total = 0;
% endif
    const real mean_dot = dot_total / (float)width;
    const real mean_g = g_total / (float)width;
    EACH {
        const real normalized = (AT(x) - mean) * rstd;
        const real incoming = AT(g);
        PUT_OPTIONAL(weight_terms, incoming * normalized);
        // Rounded as in the sum that it must cancel.
        const real weighted = fma(incoming, PARAMETER(weight, 1.0f), (real)0);
        PUT(dx, rstd * (weighted - mean_g - normalized * mean_dot));
    }
</%def>
