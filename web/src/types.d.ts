// The types of what the agent sends are generated from its OpenAPI document, by `npm run lint`.

type Schemas = import("../generated/api.js").components["schemas"];

/** The agent sends every field of these two. Some are optional only so that it can read older stored runs. */
type Activity = Required<Schemas["Activity"]>;
type TablePage = Required<Schemas["TablePage"]>;
type Attachment = Schemas["Attachment"];
type CachedSymbol = Schemas["Symbol"];
type Deployment = Schemas["Deployment"];
type Device = Schemas["DeviceState"];
type DeviceMemory = Schemas["DeviceActivity"];
type Fault = Schemas["TimedFault"];
type Moment = Schemas["Moment"];
type Finding = Schemas["Finding"];
type Flow = Schemas["Flow"];
type LogEntry = Schemas["LogEntry"];
type Mapping = Schemas["Mapping"];
type Outcome = Schemas["Outcome"];
type Overview = Schemas["Overview"];
type Place = Schemas["Place"];
type PoolNode = Schemas["NodeState"];
type Program = Schemas["Program"];
type Revision = Schemas["Revision"];
type Run = Schemas["Run"];
type RunningRun = Schemas["RunningRun"];
type Sample = Schemas["Sample"];
type Session = Schemas["Session"];
type Site = Schemas["SiteTraffic"];

/** The data that each kind of event carries. */
type Events = { [Event in Extract<Schemas["Event"], { data: unknown }> as Event["event"]]: Required<Event["data"]> };

/** Gets the JSON at a path under `/v1/`. */
type Get = (path: string) => Promise<any>;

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
