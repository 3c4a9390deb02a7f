// What the agent sends, as far as the dashboard reads it. /v1/openapi.json describes all of it.

interface Run {
  id: number;
  kind: "job" | "instance" | "request";
  deployment: string;
  revision: number;
  owner: string;
  arguments: string[];
  analyze: boolean;
  trace: boolean;
  status: string;
  exit_code: number | null;
  notes: string[];
  devices: string[];
  instance: number | null;
  created_at: string;
  started_at: string | null;
  finished_at: string | null;
}

interface DeviceMemory {
  id: string;
  used_bytes: number;
}
interface RunningRun extends Run {
  memory: DeviceMemory[];
}
interface Device {
  id: string;
  name: string;
  architecture: string;
  memory_bytes: number;
  reserved_bytes: number;
}
interface Deployment {
  name: string;
  kind: string;
  revision: number;
  module: string;
  updated_at: string;
}
interface Revision {
  number: number;
  created_at: string;
  definition: { kind: string; module: string; devices: string[] };
}

interface Overview {
  devices: Device[];
  running: RunningRun[];
  queued: Run[];
  queue_length: number;
  recent: Run[];
  deployments: Deployment[];
}

interface Place {
  name: string;
  file: string;
  line: number;
}

interface Mapping extends Place {
  device: string;
  kind: string;
  guest_address: string;
  device_address: string;
  bytes: number;
  dynamic_count: number | null;
  hold_count: number;
  bytes_to_device: number;
  bytes_from_device: number;
}

interface Attachment {
  holder: number;
  pointee: number | null;
  slot: string;
  target: string;
}
interface TablePage {
  total: number;
  total_bytes: number;
  omitted: number;
  matching: number;
  items: Mapping[];
  attachments: Attachment[];
}

interface Flow {
  count: number;
  bytes: number;
  time_ns: number;
}
interface Site extends Place {
  implicit: boolean;
  to_device: Flow;
  from_device: Flow;
}
interface Finding extends Place {
  kind: string;
  count: number;
  bytes: number;
  message: string;
  advice: string;
}
interface Sample {
  microseconds: number;
  launches: number;
  bytes_to_device: number;
  bytes_from_device: number;
}
interface CachedSymbol {
  name: string;
  kind: string;
  cache_hits: number;
  launches: number;
}

interface Program {
  device: string;
  format: string;
  architecture: string;
  bytes: number;
  loaded: boolean;
  exported: number;
  symbols: CachedSymbol[];
}

interface Activity {
  counters: Record<
    | "launches"
    | "bytes_to_device"
    | "bytes_from_device"
    | "mappings_created"
    | "pointer_updates"
    | "pointer_updates_skipped"
    | "symbol_lookups"
    | "symbol_cache_hits",
    number
  >;
  devices: DeviceMemory[];
  programs: Program[];
  sites: Site[];
  findings: Finding[];
  samples: Sample[];
}

interface LogEntry {
  stream: "stdout" | "stderr";
  text?: string;
  base64?: string;
}

/** The state that each kind of event carries. */
interface Events {
  overview: Overview;
  run: Run;
  activity: Activity;
  mappings: TablePage;
  log: LogEntry;
}

/** The part of the URL after `#`, such as `/runs/3/log` and its query. */
interface Route {
  path: string[];
  query: URLSearchParams;
}

/** A view, which stays while the URL changes within it. */
interface Page {
  navigate?(route: Route): void;
  close(): void;
}

type Child = Node | string | number | false | null | undefined | Child[];
