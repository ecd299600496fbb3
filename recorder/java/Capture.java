import java.util.ArrayList;
import java.util.List;
import org.apache.flink.runtime.event.WatermarkEvent;
import org.apache.flink.shaded.jackson2.com.fasterxml.jackson.databind.node.ObjectNode;
import org.apache.flink.streaming.api.operators.Output;
import org.apache.flink.streaming.api.watermark.Watermark;
import org.apache.flink.streaming.runtime.streamrecord.LatencyMarker;
import org.apache.flink.streaming.runtime.streamrecord.RecordAttributes;
import org.apache.flink.streaming.runtime.streamrecord.StreamRecord;
import org.apache.flink.streaming.runtime.watermarkstatus.WatermarkStatus;
import org.apache.flink.util.OutputTag;

/** Takes an operator's output. The harness's own keeps streams apart, and so loses the order between them. */
final class Capture implements Output<StreamRecord<String>> {
    private final List<ObjectNode> outputs = new ArrayList<>();
    private final boolean withWatermarks;
    private long watermark = Long.MIN_VALUE;

    /** With {@code withWatermarks}, each output gains the last watermark emitted before it. */
    Capture(boolean withWatermarks) {
        this.withWatermarks = withWatermarks;
    }

    /** The outputs since the last call. */
    List<ObjectNode> take() {
        List<ObjectNode> taken = new ArrayList<>(outputs);
        outputs.clear();
        return taken;
    }

    private void add(String stream, StreamRecord<?> record) {
        ObjectNode output = Json.object().put("stream", stream);
        output.put("record_time", record.hasTimestamp() ? Long.valueOf(record.getTimestamp()) : null);
        output.setAll(Json.parse((String) record.getValue()));
        outputs.add(withWatermarks ? output.put("watermark", watermark) : output);
    }

    @Override
    public void collect(StreamRecord<String> record) {
        add("main", record);
    }

    @Override
    public <X> void collect(OutputTag<X> tag, StreamRecord<X> record) {
        add(tag.getId(), record);
    }

    @Override
    public void emitWatermark(Watermark mark) {
        watermark = mark.getTimestamp();
    }

    @Override
    public void emitWatermark(WatermarkEvent event) {}

    @Override
    public void emitWatermarkStatus(WatermarkStatus status) {}

    @Override
    public void emitLatencyMarker(LatencyMarker marker) {}

    @Override
    public void emitRecordAttributes(RecordAttributes attributes) {}

    @Override
    public void close() {}
}
