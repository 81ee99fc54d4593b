// callTool, and the answers to it.
(guest) => {
  const { KIND, LIMIT, Refusal, encode, post, quoteText } = guest;
  const { BigInt, Error, Map, Promise, defineProperty, exec, global, isSafeInteger, mapGet, mapSet, parse } =
    guest.builtins;

  const waiting = { __proto__: null }; // by number
  const failures = new Map(); // error → what the server said, beyond the script's reach
  let callsMade = 0;
  guest.callsInFlight = 0;

  const ARGUMENTS = {
    __proto__: null,
    root: "args",
    needsWellFormed: true,
    lose(message) {
      throw new Refusal(`${message}, which JSON cannot carry`, false);
    },
  };

  const badCall = (name, thrown) => {
    const isRefusal = Refusal.is(thrown);
    const code = isRefusal && thrown.isTooLarge ? "too_large" : "invalid_arguments";
    const message = isRefusal ? thrown.message : `reading args threw ${guest.need("describe").messageOf(thrown)}`;
    const tool = quoteText(typeof name === "string" ? name : "", LIMIT.NAME_CHARS);
    return `{"tool":${tool},"code":"${code}","message":${quoteText(`${message}.`, LIMIT.MESSAGE_CHARS)}}`;
  };

  global.callTool = function callTool(name, args) {
    let kind = KIND.CALL;
    let body;
    try {
      if (typeof name !== "string") throw new Refusal("The tool's name must be a string: callTool(name, args)", false);
      body = `${quoteText(name, LIMIT.NAME_CHARS)}\n${encode(args ?? {}, ARGUMENTS)}`;
    } catch (thrown) {
      kind = KIND.BAD_CALL;
      body = badCall(name, guest.inspect(thrown));
    }
    // The error is made now, while the stack still shows the script's line.
    const call = { __proto__: null, error: new Error() };
    call.promise = new Promise((resolve, reject) => {
      call.resolve = resolve;
      call.reject = reject;
    });
    // Numbered only now, because a getter in the arguments may itself have made a call.
    post(kind, callsMade + 1, body);
    waiting[++callsMade] = call;
    guest.callsInFlight++;
    return call.promise;
  };

  const settle = (number) => {
    const call = waiting[number];
    delete waiting[number];
    guest.callsInFlight--;
    return call;
  };

  const keepExact = (key, value, context) =>
    typeof value === "number" && !isSafeInteger(value) && exec(/^-?\d+$/, context.source)
      ? BigInt(context.source)
      : value;

  guest.resolveCall = (number, json, holdsBigInteger) =>
    settle(number).resolve(holdsBigInteger ? parse(json, keepExact) : parse(json));

  guest.rejectCall = (number, json) => {
    const { error, promise, reject } = settle(number);
    const { code, message } = parse(json);
    mapSet(failures, error, { number, message, line: guest.need("describe").lineOf(error) });
    const open = { __proto__: null, writable: true, configurable: true };
    defineProperty(error, "message", { __proto__: null, ...open, value: message });
    defineProperty(error, "code", { __proto__: null, ...open, value: code, enumerable: true });
    reject(error);
    guest.noteRejection(promise, error);
  };

  guest.failedCallOf = (thrown) => mapGet(failures, thrown);
};
