//! Mistakes that must not compile.
//!
//! Each has a twin that differs only in the statement under test and does compile, which shows that the failure
//! comes from that statement.

macro_rules! program {
    ($mode:literal, $statement:literal) => {
        concat!(
            "```",
            $mode,
            "\n",
            "use std::time::Duration;\n",
            "use tidewatch::*;\n",
            "const NAME: TimerName = TimerName::new(\"name\");\n",
            "const LIMIT: Duration = Duration::from_secs(1);\n",
            "const RULES: BroadcastState<u8, u8> = BroadcastState::new(\"rules\");\n",
            "const ITEMS: ListState<u8> = ListState::new(\"items\");\n",
            "fn callback<F: KeyedProcessFunction>(cx: &mut Context<F>, unkeyed: &mut ProcessContext<u8>,\n",
            "    broadcast: &mut KeyedBroadcastContext<u8, u8, u8>, numbers: SideOutput<u8>) {\n",
            $statement,
            "\n}\n```\n",
        )
    };
}

macro_rules! refused {
    ($($name:ident: $wrong:literal, $right:literal;)*) => {$(
        #[doc = program!("compile_fail", $wrong)]
        #[doc = program!("", $right)]
        struct $name;
    )*};
}

refused! {
    DelayAsDeadline: "cx.set_timer(NAME, LIMIT);", "cx.set_timer(NAME, cx.timestamp() + LIMIT);";
    IntegerAsDeadline: "cx.register_timer(1_000_i64);", "cx.register_timer(EventTime::from_unix_millis(1_000));";
    ClocksCompared: "let _ = cx.timestamp() < cx.processing_time();", "let _ = cx.timestamp() < cx.watermark();";
    ClocksSubtracted: "cx.processing_time().since(cx.timestamp());", "cx.watermark().since(cx.timestamp());";
    WallClockAsEventTime: "let _: EventTime = cx.processing_time().into();", "let _: EventTime = cx.timestamp();";
    NamedTimerWithNoKey: "unkeyed.set_timer(NAME, unkeyed.timestamp());", "cx.set_timer(NAME, unkeyed.timestamp());";
    TimerWithNoKey: "unkeyed.register_timer(unkeyed.timestamp());", "cx.register_timer(unkeyed.timestamp());";
    TimerOnTheBroadcastSide: "broadcast.register_timer(cx.timestamp());", "cx.register_timer(broadcast.timestamp());";
    BroadcastStateChangedByData: "_ = RULES.insert(cx, &1, &2);", "_ = (RULES.get(cx, &1), RULES.insert(broadcast, &1, &2));";
    KeyedStateWithNoKey: "_ = ITEMS.push(unkeyed, &1);", "_ = ITEMS.push(cx, &1);";
    KeyedStateOnTheBroadcastSide: "_ = ITEMS.push(broadcast, &1);", "_ = broadcast.for_each_key(|_, cx| ITEMS.push(cx, &1));";
    ExactlyOnceSinkAsSink: "Job::new().inbox::<u8>(\"a\").1.sink(\"b\", connector::FileSink::json_lines(\"c\"));", "Job::new().inbox::<u8>(\"a\").1.sink_exactly_once(\"b\", connector::FileSink::json_lines(\"c\"));";
    SideOutputOfAnotherType: "cx.output(&numbers, \"one\");", "cx.output(&numbers, 1);";
}
