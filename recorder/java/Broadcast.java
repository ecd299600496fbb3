import java.util.List;
import org.apache.flink.api.common.functions.OpenContext;
import org.apache.flink.api.common.state.BroadcastState;
import org.apache.flink.api.common.state.MapStateDescriptor;
import org.apache.flink.api.common.state.ValueState;
import org.apache.flink.api.common.typeinfo.Types;
import org.apache.flink.shaded.jackson2.com.fasterxml.jackson.databind.JsonNode;
import org.apache.flink.shaded.jackson2.com.fasterxml.jackson.databind.node.ObjectNode;
import org.apache.flink.streaming.api.functions.co.KeyedBroadcastProcessFunction;
import org.apache.flink.streaming.api.operators.co.CoBroadcastWithKeyedOperator;
import org.apache.flink.util.Collector;

/** Kind {@code broadcast}. */
final class Broadcast extends KeyedBroadcastProcessFunction<String, String, String, String> {
    private static final MapStateDescriptor<String, Long> SHARED =
            new MapStateDescriptor<>("broadcast", Types.STRING, Types.LONG);

    private transient Commands commands;

    static Driver driver() throws Exception {
        return new TwoInputDriver(new CoBroadcastWithKeyedOperator<>(new Broadcast(), List.of(SHARED)), null);
    }

    @Override
    public void open(OpenContext context) {
        commands = new Commands(getRuntimeContext());
    }

    @Override
    public void processElement(String element, ReadOnlyContext context, Collector<String> out) throws Exception {
        commands.run(element, callback("element", context, out));
    }

    @Override
    public void onTimer(long time, OnTimerContext context, Collector<String> out) throws Exception {
        commands.onTimer(context.timeDomain(), time, callback("timer", context, out));
    }

    @Override
    public void processBroadcastElement(String element, Context context, Collector<String> out) throws Exception {
        BroadcastState<String, Long> shared = context.getBroadcastState(SHARED);
        for (JsonNode command : Json.parse(element).get("commands")) {
            switch (command.get("op").asText()) {
                case "broadcast_put" -> shared.put(command.get("name").asText(), command.get("value").asLong());
                case "broadcast_remove" -> shared.remove(command.get("name").asText());
                case "broadcast_clear" -> shared.clear();
                case "visit" -> visit(command.get("commands"), context, out);
                default -> throw new IllegalArgumentException("unknown command " + command);
            }
        }
    }

    private void visit(JsonNode changes, Context context, Collector<String> out) throws Exception {
        context.applyToKeyedState(Commands.VALUE, (String key, ValueState<Long> value) -> {
            out.collect(Json.object()
                    .put("key", key)
                    .put("callback", "visit")
                    .put("time", context.timestamp())
                    .put("watermark", context.currentWatermark())
                    .put("value", value.value())
                    .set("broadcast", Json.sorted(context.getBroadcastState(SHARED).entries()))
                    .toString());
            for (JsonNode change : changes) {
                Commands.write(change, value, null, null); // A visit has only the value.
            }
        });
    }

    private Commands.Callback callback(String name, ReadOnlyContext context, Collector<String> out) throws Exception {
        ObjectNode extra = Json.object().set("broadcast", Json.sorted(context.getBroadcastState(SHARED).immutableEntries()));
        return new Commands.Callback(
                name, context.getCurrentKey(), context.timestamp(), context.timerService(), out, context::output, extra);
    }
}
