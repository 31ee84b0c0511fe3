import java.io.IOException;
import java.util.HashSet;
import java.util.List;
import java.util.Set;
import org.apache.hadoop.thirdparty.protobuf.DescriptorProtos.FileDescriptorSet;
import org.apache.hadoop.thirdparty.protobuf.Descriptors.FileDescriptor;

/** Prints the descriptors that Hadoop's generated classes carry, as one binary FileDescriptorSet. */
public final class PrintSchema {
  private final Set<String> seen = new HashSet<>();
  private final FileDescriptorSet.Builder schema = FileDescriptorSet.newBuilder();

  private void include(FileDescriptor file) {
    if (seen.add(file.getName())) {
      file.getDependencies().forEach(this::include);
      schema.addFile(file.toProto());
    }
  }

  public static void main(String[] unused) throws IOException {
    PrintSchema printer = new PrintSchema();
    List.of(
            org.apache.hadoop.ha.proto.HAServiceProtocolProtos.getDescriptor(),
            org.apache.hadoop.ipc.protobuf.IpcConnectionContextProtos.getDescriptor(),
            org.apache.hadoop.ipc.protobuf.ProtobufRpcEngine2Protos.getDescriptor(),
            org.apache.hadoop.ipc.protobuf.RpcHeaderProtos.getDescriptor(),
            org.apache.hadoop.yarn.proto.ApplicationClientProtocol.getDescriptor(),
            org.apache.hadoop.yarn.proto.ApplicationMasterProtocol.getDescriptor(),
            org.apache.hadoop.yarn.proto.ContainerManagementProtocol.getDescriptor(),
            org.apache.hadoop.yarn.proto.ResourceManagerAdministrationProtocol.getDescriptor(),
            org.apache.hadoop.yarn.proto.YarnSecurityTokenProtos.getDescriptor())
        .forEach(printer::include);
    printer.schema.build().writeTo(System.out);
    System.out.flush();
  }
}
