import java.util.List;
import org.apache.flink.api.common.functions.OpenContext;
import org.apache.flink.shaded.jackson2.com.fasterxml.jackson.databind.JsonNode;
import org.apache.flink.shaded.jackson2.com.fasterxml.jackson.databind.node.ObjectNode;
import org.apache.flink.streaming.api.TimeDomain;
import org.apache.flink.streaming.api.TimerService;
import org.apache.flink.streaming.api.functions.KeyedProcessFunction;
import org.apache.flink.util.Collector;

/** Kinds {@code timers} and {@code processing_timers}. */
final class Timers extends KeyedProcessFunction<String, String, String> {
    private static final String PROCESSING_TIMER = "processing_timer";

    private final boolean withClock;
    private transient Commands commands;

    private Timers(boolean withClock) {
        this.withClock = withClock;
    }

    static Driver driver(boolean withClock) throws Exception {
        return new OneInputDriver(new Timers(withClock)) {
            @Override
            void tidy(int index, JsonNode step, List<ObjectNode> outputs) {
                // Tidewatch stamps these differently on purpose.
                outputs.stream()
                        .filter(output -> output.get("callback").asText().equals(PROCESSING_TIMER))
                        .forEach(output -> output.remove("record_time"));
            }
        };
    }

    @Override
    public void open(OpenContext context) {
        commands = new Commands(getRuntimeContext());
    }

    @Override
    public void processElement(String element, Context context, Collector<String> out) throws Exception {
        commands.run(element, callback("element", context, out));
    }

    @Override
    public void onTimer(long time, OnTimerContext context, Collector<String> out) throws Exception {
        String name = context.timeDomain() == TimeDomain.EVENT_TIME ? "timer" : PROCESSING_TIMER;
        commands.onTimer(context.timeDomain(), time, callback(name, context, out));
    }

    private Commands.Callback callback(String name, Context context, Collector<String> out) {
        TimerService timers = context.timerService();
        ObjectNode extra = withClock ? Json.object().put("clock", timers.currentProcessingTime()) : Json.object();
        return new Commands.Callback(name, context.getCurrentKey(), context.timestamp(), timers, out, context::output, extra);
    }
}
