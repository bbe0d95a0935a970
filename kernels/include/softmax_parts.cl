## Merges `count` online softmaxes over separate keys. `softmax` is part n's row maximum and row
## sum, and `mixed` four of its weighted values, not yet divided. It declares the same for the
## whole: merged_max, merged_sum and merged.
<%def name="merge(count, softmax, mixed)">
    float merged_max = -FLT_MAX;
    float merged_sum = 0;
    float4 merged = 0;
    UNROLL for (int n = 0; n < ${count}; n++) merged_max = fmax(merged_max, (${softmax}).x);
    UNROLL for (int n = 0; n < ${count}; n++) {
        const float rescale = fast_exp((real)((${softmax}).x - merged_max)).x;
        merged_sum += rescale * (${softmax}).y;
        merged += rescale * (${mixed});
    }
</%def>
