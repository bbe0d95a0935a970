## A part of another kernel's launch: its work-groups from number `first_group_` on, counted along
## axis 0 first. They see their places in the whole grid. launch/watchdog.py says why.
<% source = kernel.source %>
${source.before}

kernel void ${name}(uint first_group_, uint across_, uint down_, uint deep_,
                    ${", ".join(parameter.declaration for parameter in source.parameters)}) {
    const uint task_ = first_group_ + get_group_id(0);
    const uint3 place_ = (uint3)(task_ % across_, task_ / across_ % down_, task_ / across_ / down_);
#define get_group_id(axis) ((axis) == 0 ? place_.x : (axis) == 1 ? place_.y : place_.z)
#define get_num_groups(axis) ((axis) == 0 ? across_ : (axis) == 1 ? down_ : deep_)
#define get_global_id(axis) (get_group_id(axis) * ((axis) == 0 ? ${group} : 1) + get_local_id(axis))
${source.after}
