// The life of a script: compile it, feed it the server's frames, and decide when and how it has ended.
(guest) => {
  const { KIND, Refusal, hooks, inspect, need, post, quoteText, then } = guest;
  const { Map, evaluate, global, mapGet, mapSet, parse, sourceOf } = guest.builtins;
  const MAX_HINT_CHARS = 400;

  let hasStarted = false;
  let returned = null; // { value }
  let thrown = null; // { reason }: the first exception that nothing caught
  let announcedTimer = 0;
  const settled = new Map(); // a promise in the returned value → { value }
  const drained = new Map();
  let unsettled = 0;

  guest.now = 0;
  guest.timers = null; // set by timers.js
  guest.fail = (reason) => {
    thrown ??= { reason: inspect(reason) };
  };

  // The declaration is hoisted and thrown before anything can run. If its text is not all that we gave the
  // engine, a stray brace closed it early.
  const compile = (body) => {
    const declaration = `async function $script($sandbox) {${body}\n}`;
    try {
      evaluate(`throw $script; ${declaration}`);
    } catch (outcome) {
      delete global.$script;
      const isCompiled = typeof inspect(outcome) === "function";
      if (isCompiled && sourceOf(outcome) === declaration) return outcome;
      const { failed, lineOf, messageOf } = need("describe");
      const message = isCompiled ? "SyntaxError: unmatched '}'" : messageOf(outcome);
      post(KIND.UNCOMPILABLE, 0, failed("syntax_error", message, isCompiled ? null : lineOf(outcome, true)));
    }
    return null;
  };

  const start = (request) => {
    guest.seed = request[1];
    guest.startedAt = guest.now;
    const script = compile(request[0]);
    hasStarted = script !== null;
    if (hasStarted) then(script(hooks), (value) => void (returned = { value }), guest.fail);
  };

  const awaited = (promise) => {
    if (!mapGet(settled, promise)) {
      const slot = { value: null };
      mapSet(settled, promise, slot);
      unsettled++;
      const fill = (value) => {
        slot.value = value;
        unsettled--;
      };
      then(promise, fill, guest.fail);
    }
    return mapGet(settled, promise).value;
  };

  const withMissingAwait = (text) => {
    if (guest.askedOfPromise === undefined) return text;
    return `${text && `${text}\n`}${need("describe").missingAwait(guest.askedOfPromise)}`;
  };

  // Returns the body of a VALUE record, or null after finding promises to wait for or a reason to fail.
  const encodeValue = () => {
    let hint = returned.value === undefined ? "The script returned nothing. End it with `return <value>`." : "";
    let losses = 0;
    const lose = (message) => {
      if (losses++ === 0) hint = `${message}, which JSON cannot carry, so it is shown as null.`;
    };
    try {
      const json = guest.encode(returned.value, { __proto__: null, root: "result", lose, awaited, drained });
      if (losses > 1) hint += ` So are ${losses - 1} more.`;
      hint = withMissingAwait(hint);
      return unsettled > 0 ? null : `[${hint && quoteText(hint, MAX_HINT_CHARS)}]\n${json}`;
    } catch (problem) {
      guest.fail(problem);
      return null;
    }
  };

  // Of the rejections that nobody handled, a failed call explains most.
  const findUnhandled = () => {
    let found = null;
    guest.forEachUnhandled((reason) => {
      if (!found || (guest.failedCallOf(reason) && !guest.failedCallOf(found.reason))) found = { reason };
    });
    return found;
  };

  const explain = ({ reason }) => {
    const { failed, lineOf, messageOf } = need("describe");
    const call = guest.failedCallOf(reason);
    if (call) return failed("script_error", call.message, call.line, call.number);
    if (!Refusal.is(reason)) {
      const { lastThrow } = guest;
      const line = lineOf(reason) ?? (lastThrow && lastThrow.value === reason ? lastThrow.line : null);
      return failed("script_error", withMissingAwait(messageOf(reason)), line);
    }
    const code = reason.isTooLarge ? "too_large" : "script_error";
    return failed(code, `The script's ${reason.message}. Return only the plain data that you need.`);
  };

  const explainStall = () => {
    inspect(null); // an engine with a full heap may have dropped a job
    return need("describe").failed("script_error", "The script waits for a promise that can never settle.");
  };

  guest.deliver = (kind, number, clock, text) => {
    if (kind === KIND.RESUME && clock > guest.now) guest.timers?.postpone(clock - guest.now);
    if (clock > guest.now) guest.now = clock;
    if (kind === KIND.RESULT) guest.resolveCall(number < 0 ? -number : number, text, number < 0);
    else if (kind === KIND.FAILURE) guest.rejectCall(number, text);
    else if (kind === KIND.RUN) start(parse(text));
  };

  // Called when no job is left. Returns records, or null if it may have queued more jobs.
  guest.advance = () => {
    if (!hasStarted) return guest.takeOutbox();
    const timers = thrown ? null : guest.timers;
    if (timers?.fireOne()) return null;

    let value = null;
    if (returned && !thrown && unsettled === 0 && guest.callsInFlight === 0) {
      value = encodeValue();
      if (value === null) return null;
    }
    const nextTimer = timers ? timers.nextTime() : 0;
    if (guest.callsInFlight === 0 && (value !== null || nextTimer === 0)) {
      const failure = thrown ?? findUnhandled();
      if (failure) post(KIND.THREW, 0, explain(failure));
      else if (value !== null) post(KIND.VALUE, 0, value);
      else post(KIND.THREW, 0, explainStall());
    } else if (nextTimer !== announcedTimer) {
      post(KIND.TIMER, 0, (announcedTimer = nextTimer));
    }
    return guest.takeOutbox();
  };
};
