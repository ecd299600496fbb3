import org.apache.flink.api.common.functions.OpenContext;
import org.apache.flink.streaming.api.functions.co.KeyedCoProcessFunction;
import org.apache.flink.streaming.api.operators.co.KeyedCoProcessOperator;
import org.apache.flink.util.Collector;

/** Kind {@code two_inputs}. */
final class TwoInputs extends KeyedCoProcessFunction<String, String, String, String> {
    private transient Commands commands;

    static Driver driver() throws Exception {
        return new TwoInputDriver(new KeyedCoProcessOperator<>(new TwoInputs()), Json::keyOf);
    }

    @Override
    public void open(OpenContext context) {
        commands = new Commands(getRuntimeContext());
    }

    @Override
    public void processElement1(String element, Context context, Collector<String> out) throws Exception {
        commands.run(element, callback("element1", context, out));
    }

    @Override
    public void processElement2(String element, Context context, Collector<String> out) throws Exception {
        commands.run(element, callback("element2", context, out));
    }

    @Override
    public void onTimer(long time, OnTimerContext context, Collector<String> out) throws Exception {
        commands.onTimer(context.timeDomain(), time, callback("timer", context, out));
    }

    private Commands.Callback callback(String name, Context context, Collector<String> out) {
        return new Commands.Callback(
                name, context.getCurrentKey(), context.timestamp(), context.timerService(), out, context::output, Json.object());
    }
}
