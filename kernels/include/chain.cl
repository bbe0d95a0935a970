## What the schedules of a chain share (fusion/chain.cl and fusion/chain_fragments.cl).

## terms[group] is a work-group's share of all the parameters' gradients, each from its `starts`.
<%def name="parameters()">
    global float *terms,
% for tensor in written:
    global float *${tensor},
% endfor
% for tensor in read_tensors:
    global const float *${tensor}, int ${tensor}_stride,
% endfor
% for number in range(len(sizes)):
    global const float *parameter${number},
% endfor
    int rows
</%def>
