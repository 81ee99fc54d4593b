// What a script finds in its global scope, besides callTool.
(guest) => {
  const { Error, defineProperty, global, rawJSON } = guest.builtins;
  const { need } = guest;

  // Global → the guest file that returns it. A file is loaded when one of its globals is first read.
  const LAZY = {
    console: "console",
    Date: "clock",
    performance: "clock",
    crypto: "random",
    setTimeout: "timers",
    setInterval: "timers",
    setImmediate: "timers",
    clearTimeout: "timers",
    clearInterval: "timers",
    clearImmediate: "timers",
    queueMicrotask: "timers",
    URL: "url",
    URLSearchParams: "url_params",
    TextEncoder: "text",
    TextDecoder: "text",
    structuredClone: "clone",
    Intl: "intl",
  };
  for (const name in LAZY) {
    const set = (value) => {
      defineProperty(global, name, { __proto__: null, value, writable: true, configurable: true });
      return value;
    };
    const get = () => set(need(LAZY[name])[name]);
    defineProperty(global, name, { configurable: true, enumerable: false, get, set });
  }
  Math.random = () => need("random").random();

  // The engine's own versions of these ignore their locale and options. Those of Date are in clock.js.
  function formatNumber(locales, options) {
    return need("locale_number")(locales, options).format(this);
  }
  Number.prototype.toLocaleString = formatNumber;
  defineProperty(BigInt.prototype, "toLocaleString", { writable: true, configurable: true, value: formatNumber });
  Array.prototype.toLocaleString = function (locales, options) {
    return need("locale").formatList(this, locales, options);
  };
  Object.getPrototypeOf(Uint8Array.prototype).toLocaleString = Array.prototype.toLocaleString;
  String.prototype.localeCompare = function (other, locales, options) {
    return need("locale_order")(locales, options).compare(this, other);
  };
  String.prototype.toLocaleLowerCase = function (locales) {
    need("locale").checkLocale(locales);
    return `${this}`.toLowerCase();
  };
  String.prototype.toLocaleUpperCase = function (locales) {
    need("locale").checkLocale(locales);
    return `${this}`.toUpperCase();
  };

  // The first four would show a script the garbage collector or real time. The last reports a full heap.
  for (const name of ["WeakRef", "FinalizationRegistry", "Atomics", "SharedArrayBuffer", "InternalError"]) {
    delete global[name];
  }

  for (const name of ["fetch", "require"]) {
    global[name] = () => {
      throw new Error(`There is no ${name} in the sandbox. The only way out of it is \`await callTool(name, args)\`.`);
    };
  }

  // A result may hold a BigInt that the script never asked for, and JSON.stringify should not choke on it.
  defineProperty(BigInt.prototype, "toJSON", {
    writable: true,
    configurable: true,
    value() {
      return rawJSON(`${this}`);
    },
  });
};
