import java.time.Duration;
import org.apache.flink.api.common.JobExecutionResult;
import org.apache.flink.api.common.accumulators.LongCounter;
import org.apache.flink.api.common.eventtime.WatermarkStrategy;
import org.apache.flink.api.common.functions.AggregateFunction;
import org.apache.flink.api.common.functions.FlatMapFunction;
import org.apache.flink.api.common.functions.OpenContext;
import org.apache.flink.api.common.functions.RichFlatMapFunction;
import org.apache.flink.api.common.state.ValueState;
import org.apache.flink.api.common.state.ValueStateDescriptor;
import org.apache.flink.api.common.typeinfo.Types;
import org.apache.flink.streaming.api.datastream.DataStream;
import org.apache.flink.streaming.api.datastream.KeyedStream;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;
import org.apache.flink.streaming.api.functions.KeyedProcessFunction;
import org.apache.flink.streaming.api.functions.sink.v2.DiscardingSink;
import org.apache.flink.streaming.api.windowing.assigners.EventTimeSessionWindows;
import org.apache.flink.streaming.api.windowing.assigners.SlidingEventTimeWindows;
import org.apache.flink.util.Collector;

/**
 * The jobs of the library's benchmark `generated`, on the same records: `Generated JOB KEYS FOLDER`. It prints the number of
 * results and their sum.
 */
public class Generated {
    private static final long LIMIT_MS = 1_800_000;
    private static final long[] PAID_AFTER_STEPS = {40_000, 120_000, 240_000, 480_000, 720_000, 1_200_000, 2_000_000, 3_000_000};

    public static class Event {
        public long key;
        public long time;
        public long value;
    }

    static long mix(long x) {
        x = (x ^ (x >>> 30)) * 0xBF58476D1CE4E5B9L;
        x = (x ^ (x >>> 27)) * 0x94D049BB133111EBL;
        return (x ^ (x >>> 31)) >>> 1;
    }

    /** Each of the sequence's two halves becomes every second step. */
    static class Steps implements FlatMapFunction<Long, Event> {
        private final String job;
        private final long keys;
        private final long half;
        private transient Event event;

        Steps(String job, long keys, long steps) {
            this.job = job;
            this.keys = keys;
            this.half = steps / 2;
        }

        @Override
        public void flatMap(Long number, Collector<Event> out) {
            long step = number % half * 2 + number / half;
            switch (job) {
                case "orders" -> {
                    emit(step, step / 2 + mix(step) % 4_000, 1 + mix(step) % 1_000, out);
                    for (int kind = 0; kind < PAID_AFTER_STEPS.length; kind++) {
                        long order = step - PAID_AFTER_STEPS[kind];
                        if (order >= 0 && mix(order) / 4_000 % 10 == kind) {
                            emit(order, step / 2 + mix(step + 1) % 4_000, 0, out);
                        }
                    }
                }
                case "timers" -> {
                    long key = step < keys ? step : (step - keys) * 2_654_435_761L % keys;
                    emit(key, step / 100, step < keys ? 0 : 1 + key % 3, out);
                }
                default -> emit(mix(step) % 100_000, (step / 10 + mix(step + 1) % 4_000) & ~1L, 1 + step % 100, out);
            }
        }

        private void emit(long key, long time, long value, Collector<Event> out) {
            if (event == null) {
                event = new Event();
            }
            event.key = key;
            event.time = time;
            event.value = value;
            out.collect(event);
        }
    }

    static class Orders extends KeyedProcessFunction<Long, Event, Long> {
        private transient ValueState<Event> waiting;

        @Override
        public void open(OpenContext context) {
            waiting = getRuntimeContext().getState(new ValueStateDescriptor<>("waiting", Event.class));
        }

        @Override
        public void processElement(Event event, Context ctx, Collector<Long> out) throws Exception {
            if (event.value > 0) {
                waiting.update(event);
                ctx.timerService().registerEventTimeTimer(event.time + LIMIT_MS);
                return;
            }
            Event created = waiting.value();
            ctx.timerService().deleteEventTimeTimer(created.time + LIMIT_MS);
            waiting.clear();
            out.collect(created.value);
        }

        @Override
        public void onTimer(long time, OnTimerContext ctx, Collector<Long> out) throws Exception {
            out.collect(1_000 * waiting.value().value);
            waiting.clear();
        }
    }

    /** A timer's time follows from its key, so this needs no state to move or cancel it. */
    static class Timers extends KeyedProcessFunction<Long, Event, Long> {
        @Override
        public void processElement(Event event, Context ctx, Collector<Long> out) {
            long first = LIMIT_MS + mix(event.key) % LIMIT_MS;
            if (event.value == 0) {
                ctx.timerService().registerEventTimeTimer(first);
            } else if (event.value < 3) {
                ctx.timerService().deleteEventTimeTimer(first);
                if (event.value == 1) {
                    ctx.timerService().registerEventTimeTimer(first + LIMIT_MS);
                }
            }
        }

        @Override
        public void onTimer(long time, OnTimerContext ctx, Collector<Long> out) {
            out.collect(time);
        }
    }

    static class Sum implements AggregateFunction<Event, long[], Long> {
        @Override
        public long[] createAccumulator() {
            return new long[1];
        }

        @Override
        public long[] add(Event event, long[] sum) {
            sum[0] += event.value;
            return sum;
        }

        @Override
        public Long getResult(long[] sum) {
            return sum[0];
        }

        @Override
        public long[] merge(long[] sum, long[] other) {
            sum[0] += other[0];
            return sum;
        }
    }

    static class Tally extends RichFlatMapFunction<Long, Long> {
        private final LongCounter results = new LongCounter();
        private final LongCounter sum = new LongCounter();

        @Override
        public void open(OpenContext context) {
            getRuntimeContext().addAccumulator("results", results);
            getRuntimeContext().addAccumulator("sum", sum);
        }

        @Override
        public void flatMap(Long result, Collector<Long> out) {
            results.add(1L);
            sum.add(result.longValue());
        }
    }

    public static void main(String[] args) throws Exception {
        String job = args[0];
        long keys = Long.parseLong(args[1]);
        long steps = job.equals("timers") ? 2 * keys : keys;
        StreamExecutionEnvironment env = Local.environment("hashmap", args[2], 2);
        KeyedStream<Event, Long> events = env.fromSequence(0, steps - 1)
                .flatMap(new Steps(job, keys, steps))
                .assignTimestampsAndWatermarks(WatermarkStrategy.<Event>forBoundedOutOfOrderness(Duration.ofSeconds(5))
                        .withTimestampAssigner((event, unused) -> event.time))
                .keyBy(event -> event.key, Types.LONG);
        DataStream<Long> results = switch (job) {
            case "orders" -> events.process(new Orders());
            case "timers" -> events.process(new Timers());
            case "sliding" -> events.window(SlidingEventTimeWindows.of(Duration.ofSeconds(60), Duration.ofSeconds(10))).aggregate(new Sum());
            default -> events.window(EventTimeSessionWindows.withGap(Duration.ofMillis(10_001))).aggregate(new Sum());
        };
        results.flatMap(new Tally()).sinkTo(new DiscardingSink<>());
        JobExecutionResult ended = env.execute();
        System.out.println(ended.getAccumulatorResult("results") + " " + ended.getAccumulatorResult("sum"));
    }
}
