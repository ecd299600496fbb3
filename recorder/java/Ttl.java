import java.util.Optional;
import java.util.function.Consumer;
import org.apache.flink.api.common.functions.OpenContext;
import org.apache.flink.api.common.functions.RuntimeContext;
import org.apache.flink.api.common.state.AggregatingState;
import org.apache.flink.api.common.state.AggregatingStateDescriptor;
import org.apache.flink.api.common.state.ListState;
import org.apache.flink.api.common.state.ListStateDescriptor;
import org.apache.flink.api.common.state.MapState;
import org.apache.flink.api.common.state.MapStateDescriptor;
import org.apache.flink.api.common.state.ReducingState;
import org.apache.flink.api.common.state.ReducingStateDescriptor;
import org.apache.flink.api.common.state.StateDescriptor;
import org.apache.flink.api.common.state.StateTtlConfig;
import org.apache.flink.api.common.state.ValueState;
import org.apache.flink.api.common.state.ValueStateDescriptor;
import org.apache.flink.api.common.typeinfo.Types;
import org.apache.flink.shaded.jackson2.com.fasterxml.jackson.databind.JsonNode;
import org.apache.flink.streaming.api.functions.KeyedProcessFunction;
import org.apache.flink.util.CollectionUtil;
import org.apache.flink.util.Collector;

/** Kind {@code ttl}. */
final class Ttl extends KeyedProcessFunction<String, String, String> {
    private final StateTtlConfig config;
    private transient ValueState<Long> value;
    private transient ListState<Long> list;
    private transient MapState<String, Long> map;
    private transient ReducingState<Long> reducing;
    private transient AggregatingState<String, String> aggregating;

    private Ttl(StateTtlConfig config) {
        this.config = config;
    }

    static Driver driver(JsonNode scenario) throws Exception {
        String renew = scenario.get("renew").asText();
        StateTtlConfig.UpdateType update = switch (renew) {
            case "write" -> StateTtlConfig.UpdateType.OnCreateAndWrite;
            case "read_and_write" -> StateTtlConfig.UpdateType.OnReadAndWrite;
            default -> throw new IllegalArgumentException("unknown renew " + renew);
        };
        return new OneInputDriver(new Ttl(StateTtlConfig.newBuilder(Json.millis(scenario, "ttl"))
                .setUpdateType(update)
                .neverReturnExpired()
                .build()));
    }

    @Override
    public void open(OpenContext context) {
        RuntimeContext runtime = getRuntimeContext();
        value = runtime.getState(expiring(new ValueStateDescriptor<>("value", Types.LONG)));
        list = runtime.getListState(expiring(new ListStateDescriptor<>("list", Types.LONG)));
        map = runtime.getMapState(expiring(new MapStateDescriptor<>("map", Types.STRING, Types.LONG)));
        reducing = runtime.getReducingState(expiring(new ReducingStateDescriptor<>("reducing", Long::sum, Types.LONG)));
        aggregating = runtime.getAggregatingState(
                expiring(new AggregatingStateDescriptor<>("aggregating", new SumAndSize(), SumAndSize.ACCUMULATOR)));
    }

    private <D extends StateDescriptor<?, ?>> D expiring(D descriptor) {
        descriptor.enableTimeToLive(config);
        return descriptor;
    }

    @Override
    public void processElement(String element, Context context, Collector<String> out) throws Exception {
        for (JsonNode command : Json.parse(element).get("commands")) {
            String op = command.get("op").asText();
            Consumer<Object> report = result -> out.collect(Json.object()
                    .put("key", context.getCurrentKey())
                    .put("op", op)
                    .put("clock", context.timerService().currentProcessingTime())
                    .putPOJO("result", result)
                    .toString());
            switch (op) {
                case "value_get" -> report.accept(value.value());
                case "list_get" -> report.accept(CollectionUtil.iterableToList(list.get()));
                case "map_get" -> report.accept(map.get(command.get("name").asText()));
                case "map_contains" -> report.accept(map.contains(command.get("name").asText()));
                case "map_entries" -> report.accept(Json.sorted(map.entries()));
                case "reducing_get" -> report.accept(reducing.get());
                case "aggregating_get" -> report.accept(Optional.ofNullable(aggregating.get()).map(Json::parse).orElse(null));
                case "reducing_add" -> reducing.add(command.get("value").asLong());
                case "reducing_clear" -> reducing.clear();
                case "aggregating_add" -> aggregating.add(command.toString());
                case "aggregating_clear" -> aggregating.clear();
                default -> Commands.write(command, value, list, map);
            }
        }
    }
}
