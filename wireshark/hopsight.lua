-- Wireshark dissectors for INT 2.1, Telemetry Report 2.0, and hopsight's
-- path-wise header and reports. docs/wireshark.md says how to install them.
--
-- Bits are taken apart by arithmetic, since Lua 5.2 and 5.4 share no operators for it.

local function has(value, mask) return math.floor(value / mask) % 2 == 1 end

-- protocol returns a Proto, its fields by key, and a function that declares one.
local function protocol(name, title)
  local proto, fields = Proto(name, title), {}
  local function field(kind, key, label, ...)
    fields[key] = ProtoField[kind](name .. "." .. key, label, ...)
  end
  return proto, fields, field
end

-- guarded turns a read past the end into a note, and keeps what was read.
local function guarded(tree, read, ...)
  local ok, result = pcall(read, ...)
  if ok then return result end
  tree:add_expert_info(PI_MALFORMED, PI_WARN, "Cut off or malformed: " .. tostring(result):gsub("^.*:%d+: ", ""))
end

local function add_all(tree, range, fields, keys)
  for key in keys:gmatch("%S+") do tree:add(fields[key], range) end
end

local function declare_flow(field)
  field("ipv4", "src", "Source")
  field("ipv4", "dst", "Destination")
  field("ipv6", "src6", "Source")
  field("ipv6", "dst6", "Destination")
  field("uint8", "proto", "Protocol", base.DEC)
  field("uint16", "sport", "Source port", base.DEC)
  field("uint16", "dport", "Destination port", base.DEC)
end

------------------------------------------------------------------ hop metadata

-- The parts that each instruction bit adds, from bit 0: key, label, bytes.
local INSTRUCTIONS = {
  { { "node", "Node id", 4 } },
  { { "in_port", "Ingress port", 2 }, { "out_port", "Egress port", 2 } },
  { { "latency", "Hop latency", 4 } },
  { { "queue_id", "Queue id", 1 }, { "queue", "Queue occupancy", 3 } },
  { { "in_time", "Ingress timestamp", 8 } },
  { { "out_time", "Egress timestamp", 8 } },
  { { "in_port2", "Level 2 ingress port", 4 }, { "out_port2", "Level 2 egress port", 4 } },
  { { "utilisation", "Egress utilisation", 4 } },
  { { "buffer_id", "Buffer id", 1 }, { "buffer", "Buffer occupancy", 3 } },
}
local RESERVED_BITS = 6

local function declare_metadata(field)
  for _, parts in ipairs(INSTRUCTIONS) do
    for _, part in ipairs(parts) do field("uint" .. 8 * part[3], part[1], part[2], base.DEC) end
  end
  field("bytes", "domain_data", "Domain-specific data")
end

-- add_metadata reads what bits first to 14 select, and returns its size.
local function add_metadata(tree, range, fields, bitmap, first)
  local at = 0
  for bit = first, #INSTRUCTIONS + RESERVED_BITS - 1 do
    if has(bitmap, 2 ^ (15 - bit)) then
      local parts = INSTRUCTIONS[bit + 1]
      for _, part in ipairs(parts or {}) do
        local value = range(at, part[3])
        local item = tree:add(fields[part[1]], value)
        if value:bytes():tohex() == ("FF"):rep(part[3]) then item:append_text(" (not available)") end
        at = at + part[3]
      end
      if not parts then at = at + 4 end
    end
  end
  return at
end

------------------------------------------------------------------ INT 2.1

local int, int_f, int_field = protocol("int", "In-band Network Telemetry 2.1")
local MD, MX, PATHWISE = 1, 3, 7
int_field("uint8", "type", "Type", base.DEC, { [MD] = "INT-MD", [2] = "Destination", [MX] = "INT-MX" }, 0xf0)
int_field("uint8", "npt", "Next protocol type", base.DEC, { [0] = "Payload", "UDP payload", "Another transport header" }, 0x0c)
int_field("uint8", "length", "Length in words", base.DEC)
int_field("uint8", "original_dscp", "Original DSCP", base.DEC, nil, 0xfc)
int_field("uint16", "original_port", "Original UDP port", base.DEC)
int_field("uint8", "original_proto", "Original protocol", base.DEC)
int_field("uint8", "version", "Version", base.DEC, nil, 0xf0)
int_field("bool", "discard", "Discard at the sink", 8, nil, 0x08)
int_field("bool", "hops_exceeded", "Hop limit reached", 8, nil, 0x04)
int_field("bool", "mtu_exceeded", "MTU reached", 8, nil, 0x02)
int_field("uint8", "hop_ml", "Words per hop", base.DEC, nil, 0x1f)
int_field("uint8", "remaining", "Remaining hops", base.DEC)
int_field("uint16", "instructions", "Instructions", base.HEX)
int_field("uint16", "domain", "Domain", base.HEX)
int_field("uint16", "domain_instructions", "Domain-specific instructions", base.HEX)
int_field("uint16", "domain_flags", "Domain-specific flags", base.HEX)
int_field("uint32", "checksum", "Checksum complement", base.HEX)
declare_metadata(int_field)

local function is_int(b, at)
  if b:len() < at + 16 then return false end
  local kind = b(at, 1):bitfield(0, 4)
  return (kind == MD or kind == MX) and b(at, 1):bitfield(4, 2) < 3 and b(at, 1):bitfield(6, 2) == 0
    and b(at + 1, 1):uint() >= 3 and b(at + 4, 1):bitfield(0, 4) == 2 and b(at + 5, 1):uint() == 0
end

-- add_stack lists the hops in travel order, which is the reverse of the wire's.
local function add_stack(tree, stack, hop_size, bitmap)
  local hops = math.floor(stack:len() / hop_size)
  for i = 1, hops do
    local range = stack((hops - i) * hop_size, hop_size)
    local hop = tree:add(range, "Hop " .. i)
    local used, last = add_metadata(hop, range, int_f, bitmap, 0), hop_size - (has(bitmap, 1) and 4 or 0)
    if has(bitmap, 0x8000) then hop:append_text(": node " .. range(0, 4):uint()) end
    if used < last then hop:add(int_f.domain_data, range(used, last - used)) end
    if has(bitmap, 1) then hop:add(int_f.checksum, range(last, 4)) end
  end
  if stack:len() > hops * hop_size then tree:add(int_f.domain_data, stack(hops * hop_size)) end
end

local function add_int_header(tree, b, kind, size)
  add_all(tree, b(0, 1), int_f, kind == MD and "version discard hops_exceeded mtu_exceeded" or "version discard")
  if kind == MD then
    tree:add(int_f.hop_ml, b(2, 1))
    tree:add(int_f.remaining, b(3, 1))
  end
  for i, key in ipairs({ "instructions", "domain", "domain_instructions", "domain_flags" }) do
    tree:add(int_f[key], b(2 + 2 * i, 2))
  end
  local hop_size = 4 * b(2, 1):bitfield(3, 5)
  if size > 12 and kind == MD and hop_size > 0 then
    add_stack(tree, b(12, size - 12), hop_size, b(4, 2):uint())
  elseif size > 12 then
    tree:add(int_f.domain_data, b(12, size - 12))
  end
end

-- add_int reads from the shim after TCP or UDP, and returns the size.
local function add_int(parent, b)
  local size = 4 + 4 * b(1, 1):uint()
  local tree = parent:add(int, b(0, math.min(size, b:len())))
  add_all(tree, b(0, 1), int_f, "type npt")
  tree:add(int_f.length, b(1, 1))
  local npt = b(0, 1):bitfield(4, 2)
  if npt == 1 then
    tree:add(int_f.original_port, b(2, 2))
  else
    tree:add(npt == 0 and int_f.original_dscp or int_f.original_proto, b(3, 1))
  end
  guarded(tree, add_int_header, tree, b(4), b(0, 1):bitfield(0, 4), size - 4)
  return size
end

------------------------------------------------------------------ path-wise header

local pathwise, pw_f, pw_field = protocol("pathwise", "hopsight path-wise telemetry")
pw_field("uint8", "version", "Version", base.DEC, nil, 0xf0)
pw_field("uint8", "generation", "Counter generation", base.DEC, nil, 0x0f)
pw_field("uint8", "original_proto", "Original protocol", base.DEC)
pw_field("uint32", "source", "Source node", base.DEC)
pw_field("uint8", "hops", "Hops", base.DEC)
pw_field("uint8", "flags", "Flags", base.HEX)
pw_field("uint8", "worst_hop", "Worst hop", base.DEC)
pw_field("uint8", "worst_delay", "Worst hop's delay code", base.DEC)
pw_field("uint24", "path", "Path hash", base.HEX)
pw_field("uint64", "delay", "Delay inside nodes (ns)", base.DEC)
pw_field("uint64", "contended", "Contended hops", base.HEX)
pw_field("uint64", "packets", "Packets", base.DEC)
pw_field("uint64", "bytes", "Bytes", base.DEC)
pw_field("uint64", "source_clock", "Source clock (1024 ns)", base.DEC)

local function is_pathwise(b)
  return b:len() >= 32 and b(0, 2):uint() == PATHWISE * 0x1000 + 0x807 and b(2, 1):bitfield(0, 4) == 1
end

local function add_pathwise(parent, b)
  local tree, place = parent:add(pathwise, b(0, 32)), b(6, 2)
  add_all(tree, b(2, 1), pw_f, "version generation")
  tree:add(pw_f.original_proto, b(3, 1))
  tree:add(pw_f.source, b(4, 2))
  tree:add(pw_f.hops, place, place:bitfield(0, 6))
  tree:add(pw_f.flags, place, place:bitfield(6, 4))
  tree:add(pw_f.worst_hop, place, place:bitfield(10, 6))
  tree:add(pw_f.worst_delay, b(8, 1))
  tree:add(pw_f.path, b(9, 3))
  for i, key in ipairs({ "delay", "contended", "packets", "bytes", "source_clock" }) do
    tree:add(pw_f[key], b(8 + 4 * i, 4), b(8 + 4 * i, 4):uint64())
  end
  return 32
end

-- add_in_band reads either header from a transport payload, after any probe
-- marker. It returns where the header starts and ends, or nil.
local function add_in_band(tree, b)
  if is_pathwise(b) then return 0, add_pathwise(tree, b) end
  for _, at in ipairs({ 0, 8 }) do
    if is_int(b, at) then return at, at + add_int(tree, b(at)) end
  end
end

------------------------------------------------------------------ path-wise records

local PATHWISE_DOMAIN = 0x4853
local KINDS = { "sent", "delivery", "step", "port", "drop", "status" }
pw_field("int64", "clock", "Node's clock (ns)", base.DEC)
pw_field("uint8", "kind", "Record", base.DEC, KINDS, 0xe0)
pw_field("uint8", "life", "Life of the sink's counters", base.DEC)
pw_field("string", "reason", "Reason")
declare_flow(pw_field)
for key, label in pairs({
  last_ago = "Last packet (100 us ago)", age = "Age at the last packet (100 ms)",
  end_ago = "End (100 us ago)", span = "Span (100 us)",
  untagged = "Untagged packets", untagged_bytes = "Untagged bytes",
  missing = "Missing packets", missing_bytes = "Missing bytes",
  before = "Packets before the first seen", before_bytes = "Bytes before the first seen",
  filled = "Packets that came late", filled_bytes = "Bytes that came late",
  dropped = "Packets dropped here", dropped_bytes = "Bytes dropped here",
  row_bytes = "Bytes in the row", delay_min = "Least delay (ns)", delay_mean = "Mean delay (ns)", delay_max = "Greatest delay (ns)",
  bins = "Histogram bins", bin_gap = "Bins skipped", bin_packets = "Packets in the bin", limit = "Limit (ns)", late = "Late packets",
  in_port = "Ingress port", out_port = "Egress port", port = "Port", speed = "Speed (bit/s)",
  drops = "Drops", timed = "Packets timed", queue_max = "Longest queue",
  link_sent = "Tagged packets sent, by colour", link_received = "Tagged packets received, by colour",
  drop_id = "Drop counter", drops_before = "Drops before these", uncounted = "Packets with no counter",
}) do pw_field("uint64", key, label, base.DEC) end

-- Cursor reads one record's fields in order, adding each to the tree.
local Cursor = {}
Cursor.__index = Cursor

function Cursor:take(size)
  self.at = self.at + size
  return self.b(self.at - size, size)
end

function Cursor:fixed(key, size)
  local range = self:take(size)
  self.tree:add(pw_f[key], range)
  return range
end

function Cursor:flags() return self:fixed("flags", 1):uint() end

-- low_six reads a byte whose two top bits are flags, and returns all of it.
function Cursor:low_six(key)
  local range = self:take(1)
  self.tree:add(pw_f[key], range, range:uint() % 64)
  return range:uint()
end

function Cursor:varint()
  local start, value, scale = self.at, 0, 1
  repeat
    local byte = self:take(1):uint()
    value, scale = value + byte % 128 * scale, scale * 128
  until byte < 128 or self.at - start == 10
  return value, self.b(start, self.at - start)
end

function Cursor:show(key, range, value) self.tree:add(pw_f[key], range, UInt64(value % 2 ^ 32, math.floor(value / 2 ^ 32))) end

function Cursor:number(key, plus)
  local value, range = self:varint()
  value = value + (plus or 0)
  if value >= 0 then self:show(key, range, value) end -- a port that is not known comes to -1
  return value
end

function Cursor:numbers(keys)
  for key in keys:gmatch("%S+") do self:number(key) end
end

function Cursor:source()
  local value, range = self:varint()
  self.tree:add(pw_f.source, range, value)
end

function Cursor:flow(ipv6)
  self:fixed(ipv6 and "src6" or "src", ipv6 and 16 or 4)
  self:fixed(ipv6 and "dst6" or "dst", ipv6 and 16 or 4)
  local proto = self:fixed("proto", 1):uint()
  if proto == 6 or proto == 17 then
    self:fixed("sport", 2)
    self:fixed("dport", 2)
  end
end

function Cursor:key()
  self.tree:add(pw_f.generation, self.b(self.at, 1))
  local flags = self:flags()
  self:flow(has(flags, 0x10))
  self:source()
  return flags
end

function Cursor:row()
  self:numbers("end_ago span")
  self:low_six("hops")
  self:fixed("path", 3)
  local flags = self:low_six("worst_hop")
  self:fixed("worst_delay", 1)
  self:number("row_bytes")
  if has(flags, 0x40) then self:number("contended") end
  self:number("delay_max", self:number("delay_mean", self:number("delay_min")))
  for _ = 1, self:number("bins") do
    local packed, range = self:varint()
    self:show("bin_gap", range, packed % 8 + (packed % 8 == 7 and self:varint() or 0))
    self:show("bin_packets", range, math.floor(packed / 8) + 1)
  end
  if has(flags, 0x80) then
    for _ = 1, self:take(1):uint() do self:numbers("limit late") end
  end
end

local records = {}

function records.sent(c)
  local flags = c:key()
  c:numbers("last_ago age packets bytes")
  if has(flags, 0x40) then c:numbers("untagged untagged_bytes") end
end

function records.delivery(c)
  c:key()
  local flags = c:flags()
  c:fixed("life", 1)
  c:numbers("last_ago age packets bytes")
  for i, key in ipairs({ "missing", "before", "filled", "dropped" }) do
    if has(flags, 2 ^ (3 + i)) then c:numbers(key .. " " .. key .. "_bytes") end
  end
  if has(flags, 0x08) then c:row() end
end

function records.step(c)
  c:fixed("source", 2)
  c:fixed("hops", 1)
  c:fixed("path", 3)
  c:number("in_port", -1)
  c:number("out_port", -1)
end

function records.port(c)
  local flags = c:flags()
  c:number("port")
  local speed, range = c:varint()
  c:show("speed", range, math.floor(speed / 16) * 10 ^ (speed % 16))
  c:numbers("bytes packets drops timed delay_mean delay_max queue_max")
  if has(flags, 0x08) then c:numbers("link_sent link_sent link_received link_received") end
end

function records.drop(c)
  local flags = c:flags()
  if has(flags, 0x04) then c:flow(has(flags, 0x08)) end
  c:number("drop_id")
  c:number("port", -1)
  c:numbers("drops drops_before end_ago span")
  if c:fixed("hops", 1):uint() > 0 then
    c:fixed("source", 2)
    c:fixed("path", 3)
  end
  local size = c:take(1):uint()
  if size > 0 then c:fixed("reason", size) end
end

function records.status(c)
  c:flags()
  c:number("uncounted")
end

local function add_records(parent, b)
  local tree = parent:add(pathwise, b)
  tree:add(pw_f.clock, b(0, 8))
  local c = setmetatable({ b = b, at = 8 }, Cursor)
  while c.at < b:len() and b(c.at, 1):uint() ~= 0 do -- zeros pad the last word
    local first = c:take(1)
    local kind, size = KINDS[first:bitfield(0, 3)], first:bitfield(3, 5)
    if size == 31 then size = size + c:varint() end
    local record = tree:add(pw_f.kind, first)
    if size > 0 then
      local body = c:take(size)
      if kind then guarded(record, records[kind], setmetatable({ b = body, at = 0, tree = record }, Cursor)) end
    end
  end
end

------------------------------------------------------------------ Telemetry Report 2.0

local report, rep_f, rep_field = protocol("intreport", "Telemetry Report 2.0")
local TLVS, DOMAIN, ETHERNET, IPV4, IPV6 = 1, 2, 3, 4, 5
rep_field("uint32", "version", "Version", base.DEC, nil, 0xf0000000)
rep_field("uint32", "hw_id", "Hardware id", base.DEC, nil, 0x0fc00000)
rep_field("uint32", "seq", "Sequence number", base.DEC, nil, 0x003fffff)
rep_field("uint32", "reporter", "Reporting node", base.DEC)
rep_field("uint8", "type", "Report type", base.DEC, { [0] = "Inner only", "INT", "IOAM" }, 0xf0)
rep_field("uint8", "inner_type", "Inner type", base.DEC, { [0] = "None", "TLVs", "Domain data", "Ethernet", "IPv4", "IPv6" }, 0x0f)
rep_field("uint8", "length", "Length in words", base.DEC)
rep_field("uint8", "md_length", "Metadata length in words", base.DEC)
rep_field("bool", "dropped", "Dropped", 8, nil, 0x80)
rep_field("bool", "congested", "Congested queue", 8, nil, 0x40)
rep_field("bool", "tracked", "Tracked flow", 8, nil, 0x20)
rep_field("bool", "intermediate", "Intermediate", 8, nil, 0x10)
rep_field("uint16", "md_bits", "Metadata bits", base.HEX)
rep_field("uint16", "domain", "Domain", base.HEX)
rep_field("uint16", "domain_bits", "Domain-specific bits", base.HEX)
rep_field("uint16", "domain_status", "Domain-specific status", base.HEX)
rep_field("uint8", "drop_reason", "Drop reason", base.DEC)
declare_metadata(rep_field)
declare_flow(rep_field)

-- add_ip returns the protocol, and where its header starts.
local function add_ip(tree, b, at)
  if b(at, 1):bitfield(0, 4) == 4 then
    tree:add(rep_f.src, b(at + 12, 4))
    tree:add(rep_f.dst, b(at + 16, 4))
    return b(at + 9, 1), at + 4 * b(at, 1):bitfield(4, 4)
  end
  tree:add(rep_f.src6, b(at + 8, 16))
  tree:add(rep_f.dst6, b(at + 24, 16))
  local proto = b(at + 6, 1)
  at = at + 40
  while proto:uint() == 0 or proto:uint() == 43 or proto:uint() == 60 do
    proto, at = b(at, 1), at + 8 + 8 * b(at + 1, 1):uint()
  end
  return proto, at
end

-- add_quoted does not call Wireshark's own dissectors: a quoted packet is cut
-- short and its lengths are often stale, which would hide the INT stack.
local function add_quoted(parent, b, kind)
  local tree, at = parent:add(b, "Quoted packet"), 0
  if kind == ETHERNET then
    at = 12
    while b(at, 2):uint() == 0x8100 or b(at, 2):uint() == 0x88a8 do at = at + 4 end
    if b(at, 2):uint() ~= 0x0800 and b(at, 2):uint() ~= 0x86dd then return end
    at = at + 2
  end
  local proto, transport = add_ip(tree, b, at)
  tree:add(rep_f.proto, proto)
  if proto:uint() ~= 6 and proto:uint() ~= 17 or b:len() < transport + 4 then return end
  tree:add(rep_f.sport, b(transport, 2))
  tree:add(rep_f.dport, b(transport + 2, 2))
  if b:len() < transport + 24 then return end
  local payloads = proto:uint() == 17 and { 8 } or { 4 * b(transport + 12, 1):bitfield(0, 4), 20 } -- after or before TCP options
  for _, size in ipairs(payloads) do
    if transport + size < b:len() and add_in_band(tree, b(transport + size)) then return end
  end
end

local function add_inner(tree, b, kind)
  if kind == DOMAIN then
    tree:add(rep_f.domain_data, b)
  elseif kind == ETHERNET or kind == IPV4 or kind == IPV6 then
    add_quoted(tree, b, kind)
  elseif kind == TLVS then
    local at = 0
    while at + 4 <= b:len() do
      local size = 4 * b(at + 1, 1):uint()
      if size > 0 then add_inner(tree, b(at + 4, size), DOMAIN + b(at, 1):bitfield(0, 4)) end
      at = at + 4 + size
    end
  end
end

local function add_main_contents(tree, b, md_size)
  for i, key in ipairs({ "md_bits", "domain", "domain_bits", "domain_status" }) do tree:add(rep_f[key], b(2 * i - 2, 2)) end
  if md_size == 0 then return end
  local metadata, bitmap = b(8, md_size), b(0, 2):uint()
  local used = add_metadata(tree, metadata, rep_f, bitmap, 1)
  if has(bitmap, 1) then
    tree:add(rep_f.queue_id, metadata(used, 1))
    tree:add(rep_f.drop_reason, metadata(used + 1, 1))
    used = used + 4
  end
  if used < md_size and b(2, 2):uint() == PATHWISE_DOMAIN then
    add_records(tree, metadata(used))
  elseif used < md_size then
    tree:add(rep_f.domain_data, metadata(used))
  end
end

local function add_individual(tree, b)
  add_all(tree, b(0, 1), rep_f, "type inner_type")
  tree:add(rep_f.length, b(1, 1))
  tree:add(rep_f.md_length, b(2, 1))
  add_all(tree, b(3, 1), rep_f, "dropped congested tracked intermediate")
  local at = 4
  if b(0, 1):bitfield(0, 4) == 1 then
    add_main_contents(tree, b(4), 4 * b(2, 1):uint())
    at = 12 + 4 * b(2, 1):uint()
  end
  if at < b:len() then add_inner(tree, b(at), b(0, 1):bitfield(4, 4)) end
end

-- individual_size takes 255 words, and the 0 that some senders write, as "to the end".
local function individual_size(b, at)
  local words = b(at + 1, 1):uint()
  return (words == 0 or words == 255) and b:len() - at or 4 + 4 * words
end

local function is_report(tvb)
  return tvb:len() >= 20 and tvb(0, 1):bitfield(0, 4) == 2 and tvb(8, 1):bitfield(0, 4) <= 2 and tvb(8, 1):bitfield(4, 4) <= IPV6
    and tvb(8, 1):uint() ~= 0 and tvb(11, 1):bitfield(4, 4) == 0 and 8 + individual_size(tvb, 8) <= tvb:reported_len()
end

local function dissect_report(tvb, pinfo, root)
  if tvb:len() < 8 then return 0 end
  local tree, at, count = root:add(report, tvb()), 8, 0
  add_all(tree, tvb(0, 4), rep_f, "version hw_id seq")
  tree:add(rep_f.reporter, tvb(4, 4))
  while at + 4 <= tvb:len() do
    local size = individual_size(tvb, at)
    local range = tvb(at, math.min(size, tvb:len() - at))
    count, at = count + 1, at + size
    local individual = tree:add(range, "Report " .. count)
    if at > tvb:len() then individual:add_expert_info(PI_MALFORMED, PI_WARN, "Cut off: the report is longer than the packet") end
    guarded(individual, add_individual, individual, range)
  end
  pinfo.cols.protocol = "INT report"
  pinfo.cols.info = string.format("Node %d, sequence %d, reports: %d", tvb(4, 4):uint(), tvb(0, 4):bitfield(10, 22), count)
  return tvb:len()
end

------------------------------------------------------------------ registration

int.fields, pathwise.fields, report.fields = int_f, pw_f, rep_f

-- The rest goes to the dissector of the original protocol where the header names it.
local function dissect_in_band(tvb, pinfo, root)
  if tvb:len() == 0 then return 0 end
  local start, finish = add_in_band(root, tvb())
  if not start then return 0 end
  pinfo.cols.protocol = is_pathwise(tvb()) and "Path-wise" or "INT"
  if finish < tvb:len() then
    local original = tvb(start, 1):bitfield(4, 2) == 2 and DissectorTable.get("ip.proto"):get_dissector(tvb(start + 3, 1):uint())
    guarded(root, function() (original or Dissector.get("data")):call(tvb(finish):tvb(), pinfo, root) end)
  end
  return tvb:len()
end

-- A report can look like a probe marker and a shim, so it has the first claim.
local function in_band_heuristic(tvb, pinfo, root) return not is_report(tvb) and dissect_in_band(tvb, pinfo, root) > 0 end

int.dissector, report.dissector = dissect_in_band, dissect_report
int:register_heuristic("udp", in_band_heuristic)
int:register_heuristic("tcp", in_band_heuristic)
report:register_heuristic("udp", function(tvb, pinfo, root) return is_report(tvb) and dissect_report(tvb, pinfo, root) > 0 end)
DissectorTable.get("udp.port"):add_for_decode_as(report)
DissectorTable.get("udp.port"):add_for_decode_as(int)
DissectorTable.get("tcp.port"):add_for_decode_as(int)
