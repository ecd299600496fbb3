import java.io.IOException;
import java.io.Serializable;
import java.util.List;
import java.util.Objects;
import org.apache.flink.api.common.state.KeyedStateStore;
import org.apache.flink.api.common.state.ValueState;
import org.apache.flink.api.common.state.ValueStateDescriptor;
import org.apache.flink.api.common.typeinfo.Types;
import org.apache.flink.shaded.jackson2.com.fasterxml.jackson.databind.node.ObjectNode;
import org.apache.flink.streaming.api.functions.windowing.ProcessAllWindowFunction;
import org.apache.flink.streaming.api.functions.windowing.ProcessWindowFunction;
import org.apache.flink.streaming.api.windowing.windows.TimeWindow;
import org.apache.flink.util.CollectionUtil;
import org.apache.flink.util.Collector;

/** The window function of every window kind: says what a window holds, and counts firings in state. */
record WindowReport(String function, boolean eventTime, boolean countPerWindow) implements Serializable {
    ProcessWindowFunction<String, String, String, TimeWindow> keyed() {
        return new ProcessWindowFunction<>() {
            @Override
            public void process(String key, Context context, Iterable<String> held, Collector<String> out)
                    throws IOException {
                ObjectNode output = start(key, context.window());
                if (eventTime) {
                    output.put("watermark", context.currentWatermark());
                } else {
                    output.put("clock", context.currentProcessingTime());
                }
                out.collect(finish(output, held, context.globalState(), context.windowState()));
            }
        };
    }

    /** This context has no watermark, so the driver adds it. */
    ProcessAllWindowFunction<String, String, TimeWindow> all() {
        return new ProcessAllWindowFunction<>() {
            @Override
            public void process(Context context, Iterable<String> held, Collector<String> out) throws IOException {
                out.collect(finish(start("all", context.window()), held, context.globalState(), context.windowState()));
            }
        };
    }

    private static ObjectNode start(String key, TimeWindow window) {
        return Json.object().put("key", key).put("start", window.getStart()).put("end", window.getEnd());
    }

    private String finish(ObjectNode output, Iterable<String> held, KeyedStateStore global, KeyedStateStore window)
            throws IOException {
        List<ObjectNode> items = CollectionUtil.iterableToList(held).stream().map(Json::parse).toList();
        switch (function) {
            case "contents" -> output.putPOJO("values", items.stream().map(e -> e.get("value").asLong()).sorted().toList());
            case "reduce" -> output.set("sum", items.get(0).get("value"));
            case "aggregate" -> output.setAll(items.get(0));
            default -> throw new IllegalArgumentException("unknown function " + function);
        }
        output.put("count", increment(global, "count"));
        if (countPerWindow) {
            output.put("window_count", increment(window, "window_count"));
        }
        return output.toString();
    }

    private static long increment(KeyedStateStore store, String name) throws IOException {
        ValueState<Long> counter = store.getState(new ValueStateDescriptor<>(name, Types.LONG));
        counter.update(Objects.requireNonNullElse(counter.value(), 0L) + 1);
        return counter.value();
    }
}
