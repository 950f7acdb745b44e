// The types that the console's comments name. Those of the API are generated from its OpenAPI document, so a
// route, a parameter or a field that the server does not have is an error.

import type { Api as ApiClass } from "../../../../orchestrator/console/static/api.js";
import type { watchInbox } from "../../../../orchestrator/console/static/inbox.js";
import type { Live as LiveClass } from "../../../../orchestrator/console/static/live.js";
import type { components, paths } from "./openapi";

/** The server may add fields, which the console must not rely on. An object with no fields stays open. */
type Closed<T> = T extends (infer Item)[]
  ? Closed<Item>[]
  : T extends object
    ? keyof Named<T> extends never
      ? any
      : { [Name in keyof Named<T>]-?: Closed<Named<T>[Name]> }
    : unknown extends T
      ? any
      : T;
type Named<T> = { [Name in keyof T as string extends Name ? never : Name]: T[Name] };
type Schema<Name extends keyof components["schemas"]> = Closed<components["schemas"][Name]>;

type Fits<Path, Pattern> = Pattern extends `${infer Wanted}/${infer WantedRest}`
  ? Path extends `${infer Given}/${infer Rest}`
    ? Fits<Given, Wanted> extends true
      ? Fits<Rest, WantedRest>
      : false
    : false
  : Path extends `${string}/${string}`
    ? false
    : Pattern extends `{${string}}` | Path
      ? Pattern extends `{${string}}`
        ? true
        : string extends Path
          ? false
          : true
      : false;
type Operation<Path, Method extends "get" | "post"> = Path extends unknown
  ? {
      [Pattern in keyof paths]: Fits<`/v1/${Path & string}`, Pattern> extends true
        ? paths[Pattern][Method]
        : never;
    }[keyof paths]
  : never;
type IfKnown<Op, Rest extends unknown[]> = [Op] extends [never] ? [noSuchRoute: never] : Rest;
type Json<T> = T extends { content: { "application/json": infer Body } } ? Closed<Body> : never;
type Reply<Op> = Op extends { responses: infer All } ? Json<All[keyof All & (200 | 201 | 202)]> : never;
type Body<Op> = Op extends { requestBody?: infer Request } ? Partial<Json<Request>> : never;
/** `false` is sent as text, since a parameter with no value is left out. */
type Query<Op> = Op extends { parameters: { query?: infer All } }
  ? { [Name in keyof All]?: All[Name] extends boolean ? true | "true" | "false" : All[Name] }
  : never;
type Items<Page> = Page extends { data: infer List } ? List : never;

declare global {
  type Get = <const Path extends string, Op = Operation<Path, "get">>(
    path: Path,
    ...rest: IfKnown<Op, [query?: NoInfer<Query<Op>>]>
  ) => Promise<NoInfer<Reply<Op>>>;
  type GetAll = <const Path extends string, Op = Operation<Path, "get">>(
    path: Path,
    ...rest: IfKnown<Op, [query?: NoInfer<Query<Op>>]>
  ) => Promise<NoInfer<Items<Reply<Op>>>>;
  type Post = <const Path extends string, Op = Operation<Path, "post">>(
    path: Path,
    ...rest: IfKnown<Op, [body?: NoInfer<Body<Op>>, headers?: Record<string, string>]>
  ) => Promise<NoInfer<Reply<Op>>>;

  /** What `act` keeps of a person's request. */
  type Acting = { busy?: boolean; error?: Error; asking?: boolean; action?: string };

  type AuditEntry = Schema<"AuditEntry">;
  type Caller = Schema<"Caller">;
  type Input = Schema<"Input">;
  type Job = Schema<"Job">;
  type PublishedAgent = Schema<"PublishedAgent">;
  type Schedule = Schema<"Schedule">;
  type Step = Schema<"Step">;
  type Tool = Schema<"Tool">;
  type ToolCall = Schema<"ToolCall">;
  type UsageTotal = Schema<"UsageTotal">;
  type Wait = Schema<"Wait">;

  type Api = ApiClass;
  type Live<T> = LiveClass<T>;
  type PageContext = {
    api: Api;
    /** It aborts when the person leaves the page. */
    signal: AbortSignal;
    id?: string;
    query: URLSearchParams;
    inbox: ReturnType<typeof watchInbox>;
    tools: Live<Tool[]>;
    /** A page calls it when the inbox or the tools may have changed. */
    changed: () => void;
    /** Only the panes of a job's page have it. */
    refresh?: () => void;
  };
}
