import org.apache.hadoop.yarn.client.api.YarnClient;
import org.apache.hadoop.yarn.conf.YarnConfiguration;

/** Starts so many clients on the same settings, and prints the application id that each is given. */
public class ManyClients {
  public static void main(String[] arguments) throws Exception {
    YarnConfiguration settings = new YarnConfiguration();
    for (int left = Integer.parseInt(arguments[0]); left > 0; left--) {
      try (YarnClient client = YarnClient.createYarnClient()) {
        client.init(settings);
        client.start();
        System.out.println(client.createApplication().getNewApplicationResponse().getApplicationId());
      }
    }
  }
}
