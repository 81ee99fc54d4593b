// The way to the worker: records out, and further guest files in. See engine.py.
(guest) => {
  const { KIND, RECORD_END, emit, load } = guest;
  const { getPrototypeOf, internalErrorPrototype, isError, quote, slice, toWellFormed } = guest.builtins;

  const MAX_OUTBOX_CHARS = 32768; // so that the server hears of a flood of calls while it is still going on
  // Made in advance, since there will be no memory to make them with.
  const OUT_OF_MEMORY = `${KIND.OUT_OF_MEMORY} 0 ${RECORD_END}`;
  const MAYBE_OUT_OF_MEMORY = `${KIND.MAYBE_OUT_OF_MEMORY} 0 ${RECORD_END}`;

  let outbox = "";

  guest.post = (kind, number, body) => {
    // Flushing can overflow the stack, and a record must be either posted or not.
    if (outbox.length > MAX_OUTBOX_CHARS) guest.flush();
    outbox += `${kind} ${number} ${body}${RECORD_END}`;
  };

  guest.flush = () => {
    emit(outbox);
    outbox = "";
  };

  guest.takeOutbox = () => {
    const records = outbox;
    outbox = "";
    return records;
  };

  // Text for a person to read, as a JSON string.
  guest.quoteText = (text, maxChars) =>
    quote(toWellFormed(text.length > maxChars ? `${slice(text, 0, maxChars - 1)}…` : text));

  // Set from when the script throws null itself until a catch clause has it.
  guest.isOwnNullThrown = false;

  // Does not return if the exception means that memory ran out. An engine too full to make an error throws null.
  guest.inspect = (thrown) => {
    if (thrown === null && !guest.isOwnNullThrown) emit(MAYBE_OUT_OF_MEMORY);
    else if (isError(thrown) && getPrototypeOf(thrown) === internalErrorPrototype) emit(OUT_OF_MEMORY);
    return thrown;
  };

  const loaded = { __proto__: null };
  guest.need = (name) => (loaded[name] ??= load(name)(guest));
};
