<%namespace name="foreach" file="/include/foreach.cl"/>
${foreach.declare()}

// target = an expression of itself (a), a source (b) and a number (s), which is on the device
// unless that pointer is null.
kernel void ${name}(${foreach.parameters()}, global const float *on_device, float given) {
    ${foreach.find_job(["target", "source"])}
    const float s = on_device ? *on_device : given;
    EACH {
        const real a = AT(target);
        const real b = AT(source);
        PUT(target, ${expression});
    }
}
