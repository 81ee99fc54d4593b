// Finds the rejections that nobody handled, which the engine does not report.
//
// Every way to subscribe to a promise, `await` included, reads its `constructor`: that marks it as handled.
// Every way to make one that a call's error can flow into is watched: here, or by script/hooks.py.
(guest) => {
  const { Map, Promise, apply, defineProperty, getPrototypeOf, mapDelete, mapForEach, mapSet, method } = guest.builtins;
  const { inspect } = guest;
  const nativeThen = Promise.prototype.then;
  const then = method(nativeThen);
  const promisePrototype = Promise.prototype;

  const handled = new WeakSet();
  const markHandled = WeakSet.prototype.add.bind(handled);
  const isHandled = WeakSet.prototype.has.bind(handled);
  const unhandled = new Map(); // promise → reason, oldest first
  let isPeeking = false;

  const define = (object, name, value) =>
    defineProperty(object, name, { __proto__: null, value, writable: true, configurable: true });

  defineProperty(promisePrototype, "constructor", {
    configurable: false,
    get() {
      if (!isPeeking) {
        markHandled(this);
        mapDelete(unhandled, this);
      }
      return Promise;
    },
    set(value) {
      if (this !== promisePrototype) define(this, "constructor", value);
    },
  });
  // `then` consults this, and the guest subscribes through `then`.
  defineProperty(Promise, Symbol.species, { configurable: false });

  const peek = (fn, self, args) => {
    const wasPeeking = isPeeking;
    isPeeking = true;
    try {
      return apply(fn, self, args);
    } finally {
      isPeeking = wasPeeking;
    }
  };

  const noteRejection = (promise, reason) => {
    inspect(reason);
    if (!isHandled(promise)) mapSet(unhandled, promise, reason);
  };

  // A subclass has a `constructor` of its own, so its promises would never seem handled.
  const watch = (promise) => {
    if (getPrototypeOf(promise) === promisePrototype) {
      peek(nativeThen, promise, [undefined, (reason) => noteRejection(promise, reason)]);
    }
    return promise;
  };

  define(promisePrototype, "then", function (onFulfilled, onRejected) {
    return watch(then(this, onFulfilled, onRejected));
  });
  for (const name of ["all", "allSettled", "any", "race", "try"]) {
    const combine = Promise[name];
    define(Promise, name, function (...args) {
      return watch(apply(combine, this, args));
    });
  }
  const throwing = (value, line) => {
    if (line) guest.lastThrow = { value, line }; // only an Error has a stack to tell its line
    if (value === null) guest.isOwnNullThrown = true;
    return value;
  };
  const caught = (thrown) => {
    inspect(thrown);
    if (thrown === null) guest.isOwnNullThrown = false;
    return thrown;
  };

  const { reject } = Promise;
  define(Promise, "reject", function (reason) {
    return watch(apply(reject, this, [throwing(reason)]));
  });
  // This reads `constructor` only to hand the same promise back.
  const { resolve } = Promise;
  define(Promise, "resolve", function (value) {
    return peek(resolve, this, [value]);
  });

  // Asking a promise for what it lacks gives a wrong answer and no error. It is valid code, so it is only noted.
  const { get } = Reflect;
  const { iterator, toPrimitive } = Symbol;
  const noteMisuse = (target, key, receiver) => {
    const isTelling = typeof key === "string" ? !(key in target) : key === toPrimitive || key === iterator;
    if (isTelling) guest.askedOfPromise ??= key;
    return get(target, key, receiver);
  };
  Object.setPrototypeOf(promisePrototype, new Proxy({}, { __proto__: null, get: noteMisuse }));

  guest.then = then;
  guest.noteRejection = noteRejection;
  guest.forEachUnhandled = (visit) => mapForEach(unhandled, visit);
  // What a prepared script knows as `$sandbox`.
  guest.hooks = {
    watch,
    inspect,
    throwing,
    caught,
    run: (asyncFunction, self, args) => watch(apply(asyncFunction, self, args)),
    enter: (value, ...args) => (typeof value === "function" ? apply(value, undefined, args) : value),
  };
};
