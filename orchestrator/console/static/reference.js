// The API reference, drawn from openapi.json.

import { drawNow, h, mount } from "./dom.js";
import { frame, sideItem } from "./frame.js";
import { fold, heading, loaded, sentence } from "./parts.js";
import { Schemas } from "./schemas.js";
import { value } from "./value.js";

const state = { data: null, error: null };
const capital = (text) => text[0].toUpperCase() + text.slice(1);
const anchor = (tag) => tag.replaceAll(" ", "-");
const jsonOf = (holder) => holder?.content?.["application/json"]?.schema;
const part = (title, content) => content && h("div.part", {}, h("h3", {}, title), content);

function byTag({ paths }) {
  const operations = Object.entries(paths).flatMap(([path, methods]) =>
    Object.entries(methods).map(([method, operation]) => ({
      ...operation,
      path,
      method: method.toUpperCase(),
    })),
  );
  return [...Map.groupBy(operations, (operation) => operation.tags?.[0] ?? "other")];
}

function curl({ method, path, parameters = [], requestBody }, schemas) {
  const body = jsonOf(requestBody);
  const url = new URL(`.${path.replace(/{(.*?)}/g, (_, name) => name.toUpperCase())}`, location.href);
  for (const { name, in: place, schema } of parameters) {
    if (place === "query" && schema.examples) url.searchParams.set(name, schema.examples[0]);
  }
  return [
    `curl ${method === "GET" ? "" : `-X ${method} `}${url.search ? `'${url}'` : url}`,
    path.startsWith("/v1/") && '-H "Authorization: Bearer $TOOLQ_API_KEY"',
    body && `--json '${JSON.stringify(schemas.example(body)).replaceAll("'", "'\\''")}'`,
  ]
    .filter(Boolean)
    .join(" \\\n  ");
}

function operationView(operation, schemas) {
  const { method, path, description, parameters = [], responses } = operation;
  const body = jsonOf(operation.requestBody);
  const summary = [
    h("span.method", { "data-method": method }, method),
    h("code", {}, path),
    h("span.muted.line", {}, operation.summary),
  ];
  const replies = Object.entries(responses).map(([code, reply]) => ({
    name: code,
    description: reply.description,
    schema: jsonOf(reply) ?? { type: Object.keys(reply.content ?? {})[0] ?? "no body" },
  }));
  return fold({ class: "operation" }, summary, () => [
    description && h("p", {}, sentence(description)),
    operation["x-scope"] && h("p.muted", {}, sentence(`Needs the scope \`${operation["x-scope"]}\`.`)),
    part("Parameters", schemas.table(parameters)),
    part("Body", body && schemas.fields(body)),
    part("Replies", schemas.table(replies)),
    part("Example", value(curl(operation, schemas))),
  ]);
}

function content(spec) {
  const schemas = new Schemas(spec.components.schemas);
  const section = (tag, items) =>
    h("section.group", { id: anchor(tag) }, h("h2", {}, capital(tag)), h("div.card", {}, items));
  return [
    heading(
      "API reference",
      `toolq ${spec.info.version}. ${spec.info.description}`,
      h("a.button", { href: "openapi.json" }, "openapi.json"),
    ),
    h(
      "p",
      {},
      sentence(
        'Where keys are set, send one as `Authorization: Bearer KEY`. An error is `{"error": {"code", "message"}}`. ' +
          "A list has `data` and `next`: send `next` as `after` for the following page.",
      ),
    ),
    byTag(spec).map(([tag, operations]) =>
      section(
        tag,
        operations.map((each) => operationView(each, schemas)),
      ),
    ),
    section(
      "objects",
      Object.entries(schemas.named).map(([name, schema]) =>
        fold({ id: `schema-${name}`, class: "operation" }, h("code", {}, schema.title ?? name), () => [
          schema.description && h("p", {}, sentence(schema.description)),
          schemas.fields(schema) || h("p.type", {}, schemas.type(schema)),
        ]),
      ),
    ),
  ];
}

function view() {
  const tags = state.data ? [...byTag(state.data).map(([tag]) => tag), "objects"] : [];
  const links = tags.map((tag) => h("a.side-item", { href: `#${anchor(tag)}` }, capital(tag)));
  return frame(
    { home: "./", links, extras: sideItem("jobs", "Console", { href: "./" }) },
    h("div.page.narrow", {}, loaded(state, content)),
  );
}

function reveal() {
  const target = document.getElementById(location.hash.slice(1));
  if (target instanceof HTMLDetailsElement) target.open = true;
  drawNow();
  target?.scrollIntoView();
}

async function load() {
  try {
    const reply = await fetch("openapi.json", { cache: "no-cache" });
    if (!reply.ok) throw new Error(`status ${reply.status}`);
    state.data = await reply.json();
  } catch (error) {
    state.error = new Error(
      `openapi.json could not be read (${error.message}). Reload the page to try again.`,
    );
  }
  drawNow();
  reveal();
}

mount(document.getElementById("app"), view);
addEventListener("hashchange", reveal);
load();
