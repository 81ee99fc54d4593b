;; Does a whole step inside WebAssembly, because each call from Python costs as much as a small script.
;; A value is a handle that must be freed. Any failure here is one to allocate, and traps as unreachable.
(module
  (import "quickjs" "memory" (memory 0))
  (import "quickjs" "qjs_free" (func $free (param i32 i32)))
  (import "quickjs" "qjs_last_ptr" (func $text_address (result i32)))
  (import "quickjs" "qjs_last_len" (func $text_size (result i32)))
  (import "quickjs" "new_number" (func $new_number (param i64) (result i32)))
  (import "quickjs" "new_string" (func $new_string (param i32 i32) (result i32)))
  (import "quickjs" "get_string" (func $get_string (param i32) (result i32)))
  (import "quickjs" "free_value" (func $free_value (param i32)))
  (import "quickjs" "call_function" (func $call_function (param i32 i32 i32 i32 i32) (result i32)))
  (import "quickjs" "execute_pending_jobs" (func $run_jobs (result i32)))

  (func $made (param $value i32) (result i32)
    (if (i32.eqz (local.get $value)) (then unreachable))
    (local.get $value))

  (func $number (param $number f64) (result i32)
    (call $made (call $new_number (i64.reinterpret_f64 (local.get $number)))))

  ;; Calls a function on the first $count of the slots, and frees them.
  (func $call (param $function i32) (param $slots i32) (param $count i32) (result i32)
    (local $result i32)
    (local.set $result (i32.add (local.get $slots) (i32.const 16)))
    (if (call $call_function
          (local.get $function) (local.get $function) (local.get $slots) (local.get $count) (local.get $result))
      (then unreachable))
    (loop $next
      (if (local.get $count)
        (then
          (local.set $count (i32.sub (local.get $count) (i32.const 1)))
          (call $free_value (i32.load (i32.add (local.get $slots) (i32.mul (local.get $count) (i32.const 4)))))
          (br $next))))
    (call $made (i32.load (local.get $result))))

  ;; The address and size of a string's UTF-8, good until the next is read.
  (func $read (export "read") (param $string i32) (result i32 i32)
    (if (call $get_string (local.get $string)) (then unreachable))
    (call $text_address)
    (call $text_size))

  ;; Frees $text, and returns the records as $read does. $slots is room for five handles.
  (func (export "step")
    (param $deliver i32) (param $advance i32) (param $slots i32)
    (param $kind f64) (param $number f64) (param $clock f64) (param $text i32) (param $size i32)
    (result i32 i32)
    (local $records i32) (local $status i32)
    (i32.store offset=0 (local.get $slots) (call $number (local.get $kind)))
    (i32.store offset=4 (local.get $slots) (call $number (local.get $number)))
    (i32.store offset=8 (local.get $slots) (call $number (local.get $clock)))
    (i32.store offset=12 (local.get $slots) (call $made (call $new_string (local.get $text) (local.get $size))))
    (call $free (local.get $text) (local.get $size))
    (call $free_value (call $call (local.get $deliver) (local.get $slots) (i32.const 4)))
    (loop $again
      (if (i32.lt_s (call $run_jobs) (i32.const 0)) (then unreachable))
      (local.set $records (call $call (local.get $advance) (local.get $slots) (i32.const 0)))
      (local.set $status (call $get_string (local.get $records)))
      (call $free_value (local.get $records))
      (br_if $again (i32.eq (local.get $status) (i32.const 2)))) ;; not a string
    (if (local.get $status) (then unreachable))
    (call $text_address)
    (call $text_size)))
