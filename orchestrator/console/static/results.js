// Reads a job again and again, without fetching its calls' results each time: they can be megabytes.

/**
 * `before` is the job as this last gave it.
 * @param {Api} api
 */
export async function readJob(api, id, before) {
  const path = /** @type {const} */ (`jobs/${encodeURIComponent(id)}`);
  // A settled call can still get a `late_result`, of which a reply without results gives no sign.
  if (!before || before.tool_calls.some((call) => call.resolution)) return api.get(path);
  const known = new Map(before.tool_calls.map((call) => [call.id, call.result]));
  const job = await api.get(path, { results: "false" });
  for (const call of job.tool_calls.filter((each) => each.result_omitted)) {
    call.result = known.get(call.id) ?? null;
    if (call.result === null) return api.get(path);
  }
  return job;
}
