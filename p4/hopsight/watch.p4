// Which flows are measured, and where the domain ends.

control HsWatch(in hopsight_metadata_t m, inout hs_bridge_t bridge, out bool has_sink) {
    @name(".hopsight_measure") action measure() { bridge.watched = 1; }
    @name(".hopsight_ignore") action ignore() { bridge.watched = 0; }
    @name(".hopsight_watch") table watch {
        key = { HOPSIGHT_FLOW_KEY(m) }
        actions = { measure; ignore; }
        default_action = ignore();
        size = 1024;
    }

    // A packet is tagged only if it is on its way to a node that will take the tag off.
    @name(".hopsight_sink_here") action here() {
        bridge.own = 1;
        has_sink = bridge.to_core == 0;
    }
    @name(".hopsight_sink_elsewhere") action elsewhere() { has_sink = bridge.to_core == 1; }
    @name(".hopsight_no_sink") action nowhere() { has_sink = false; }
    @name(".hopsight_sinks") table sinks {
        key = {
            m.v6 : exact @name("v6");
            m.dst : lpm @name("dst");
        }
        actions = { here; elsewhere; nowhere; }
        default_action = nowhere();
        size = 8192;
    }

    apply {
        has_sink = false;
        if (m.tag == HS_TAG_NONE) {
            watch.apply();
        }
        if (bridge.watched == 1 || m.tag == HS_TAG_TRIAL) {
            sinks.apply();
        }
    }
}
