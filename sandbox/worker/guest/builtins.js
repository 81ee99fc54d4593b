// The built-ins that the guest relies on, taken before a script can replace them.
// For the same reason the guest avoids iterators and spread, and keeps its tables in objects with no prototype.
(guest) => {
  const { call } = Function.prototype;
  const method = (fn) => call.bind(fn);
  const { isError } = Error;
  const inheritsError = Object.prototype.isPrototypeOf.bind(Error.prototype);
  guest.builtins = {
    __proto__: null,
    method,
    global: globalThis,
    evaluate: eval,
    BigInt,
    Date,
    Error,
    Map,
    Promise,
    Set,
    String,
    TypeError,
    apply: Reflect.apply,
    construct: Reflect.construct,
    defineProperty: Object.defineProperty,
    getPrototypeOf: Object.getPrototypeOf,
    keys: Object.keys,
    objectPrototype: Object.prototype,
    internalErrorPrototype: InternalError.prototype,
    isArray: Array.isArray,
    isError,
    isErrorLike: (value) => isError(value) || inheritsError(value), // such as the engine's DOMException
    isSafeInteger: Number.isSafeInteger,
    isView: ArrayBuffer.isView,
    parse: JSON.parse,
    quote: JSON.stringify, // for strings only: on anything else a script's toJSON would have a say
    rawJSON: JSON.rawJSON,
    isRawJSON: JSON.isRawJSON,
    sourceOf: method(Function.prototype.toString),
    tagOf: method(Object.prototype.toString),
    indexOf: method(String.prototype.indexOf),
    slice: method(String.prototype.slice),
    isWellFormed: method(String.prototype.isWellFormed),
    toWellFormed: method(String.prototype.toWellFormed),
    exec: method(RegExp.prototype.exec),
    mapGet: method(Map.prototype.get),
    mapSet: method(Map.prototype.set),
    mapDelete: method(Map.prototype.delete),
    mapForEach: method(Map.prototype.forEach),
    setForEach: method(Set.prototype.forEach),
  };
};
