import java.util.EnumMap;
import java.util.Map;
import java.util.function.BiConsumer;
import org.apache.flink.api.common.functions.RuntimeContext;
import org.apache.flink.api.common.state.ListState;
import org.apache.flink.api.common.state.ListStateDescriptor;
import org.apache.flink.api.common.state.MapState;
import org.apache.flink.api.common.state.MapStateDescriptor;
import org.apache.flink.api.common.state.ValueState;
import org.apache.flink.api.common.state.ValueStateDescriptor;
import org.apache.flink.api.common.typeinfo.Types;
import org.apache.flink.shaded.jackson2.com.fasterxml.jackson.databind.JsonNode;
import org.apache.flink.shaded.jackson2.com.fasterxml.jackson.databind.node.ObjectNode;
import org.apache.flink.streaming.api.TimeDomain;
import org.apache.flink.streaming.api.TimerService;
import org.apache.flink.util.Collector;
import org.apache.flink.util.OutputTag;

/** Runs the commands of kind {@code timers}, for any keyed function. */
final class Commands {
    static final OutputTag<String> SIDE = new OutputTag<>("side", Types.STRING);
    static final ValueStateDescriptor<Long> VALUE = new ValueStateDescriptor<>("value", Types.LONG);

    /** What a callback offers. Flink's contexts share no type. {@code extra} is added to each observation. */
    record Callback(
            String name,
            String key,
            Long time,
            TimerService timers,
            Collector<String> main,
            BiConsumer<OutputTag<String>, String> side,
            ObjectNode extra) {}

    private final ValueState<Long> value;
    private final ListState<Long> list;
    private final MapState<String, Long> map;
    private final Map<TimeDomain, MapState<Long, String>> armed = new EnumMap<>(TimeDomain.class);

    Commands(RuntimeContext runtime) {
        value = runtime.getState(VALUE);
        list = runtime.getListState(new ListStateDescriptor<>("list", Types.LONG));
        map = runtime.getMapState(new MapStateDescriptor<>("map", Types.STRING, Types.LONG));
        for (TimeDomain domain : TimeDomain.values()) {
            armed.put(domain, runtime.getMapState(new MapStateDescriptor<>(domain.name(), Types.LONG, Types.STRING)));
        }
    }

    /** Runs the {@code commands} of an element or of an {@code arm} command. */
    void run(String holder, Callback callback) throws Exception {
        for (JsonNode command : Json.parse(holder).get("commands")) {
            long time = command.path("time").asLong();
            switch (command.get("op").asText()) {
                case "register" -> callback.timers().registerEventTimeTimer(time);
                case "delete" -> callback.timers().deleteEventTimeTimer(time);
                case "arm" -> armed.get(TimeDomain.EVENT_TIME).put(time, command.toString());
                case "register_processing" -> callback.timers().registerProcessingTimeTimer(time);
                case "delete_processing" -> callback.timers().deleteProcessingTimeTimer(time);
                case "arm_processing" -> armed.get(TimeDomain.PROCESSING_TIME).put(time, command.toString());
                case "emit" -> callback.main().collect(observe(callback));
                case "side" -> callback.side().accept(SIDE, observe(callback));
                default -> write(command, value, list, map);
            }
        }
    }

    void onTimer(TimeDomain domain, long time, Callback callback) throws Exception {
        callback.main().collect(observe(callback));
        String arm = armed.get(domain).get(time);
        if (arm != null) {
            armed.get(domain).remove(time);
            run(arm, callback);
        }
    }

    static void write(JsonNode command, ValueState<Long> value, ListState<Long> list, MapState<String, Long> map)
            throws Exception {
        switch (command.get("op").asText()) {
            case "value_set" -> value.update(command.get("value").asLong());
            case "value_clear" -> value.clear();
            case "list_add" -> list.add(command.get("value").asLong());
            case "list_clear" -> list.clear();
            case "map_put" -> map.put(command.get("name").asText(), command.get("value").asLong());
            case "map_remove" -> map.remove(command.get("name").asText());
            case "map_clear" -> map.clear();
            default -> throw new IllegalArgumentException("unknown command " + command);
        }
    }

    private String observe(Callback callback) throws Exception {
        ObjectNode output = Json.object()
                .put("key", callback.key())
                .put("callback", callback.name())
                .put("time", callback.time())
                .put("watermark", callback.timers().currentWatermark())
                .put("value", value.value());
        list.get().forEach(output.putArray("list")::add);
        output.set("map", Json.sorted(map.entries()));
        return output.setAll(callback.extra()).toString();
    }
}
