import java.security.PrivilegedExceptionAction;
import org.apache.hadoop.io.Text;
import org.apache.hadoop.security.UserGroupInformation;
import org.apache.hadoop.security.token.Token;
import org.apache.hadoop.yarn.client.ClientRMProxy;
import org.apache.hadoop.yarn.client.api.YarnClient;
import org.apache.hadoop.yarn.conf.YarnConfiguration;
import org.apache.hadoop.yarn.util.ConverterUtils;

/** Hadoop has no command for these: get RENEWER [USER TO ACT FOR], renew TOKEN, cancel TOKEN. */
public class Tokens {
  public static void main(String[] words) throws Exception {
    YarnConfiguration conf = new YarnConfiguration();
    UserGroupInformation login = UserGroupInformation.getLoginUser();
    if (words[0].equals("get")) {
      UserGroupInformation user = words.length > 2 ? UserGroupInformation.createProxyUser(words[2], login) : login;
      Token<?> token = user.doAs((PrivilegedExceptionAction<Token<?>>) () -> get(conf, words[1]));
      System.out.println(token.encodeToUrlString() + "\n" + token.decodeIdentifier().getUser());
      return;
    }
    Token<?> token = new Token<>();
    token.decodeFromUrlString(words[1]);
    if (words[0].equals("renew")) {
      System.out.println(token.renew(conf));
    } else {
      token.cancel(conf);
    }
  }

  private static Token<?> get(YarnConfiguration conf, String renewer) throws Exception {
    try (YarnClient client = YarnClient.createYarnClient()) {
      client.init(conf);
      client.start();
      Text service = ClientRMProxy.getRMDelegationTokenService(conf);
      return ConverterUtils.convertFromYarn(client.getRMDelegationToken(new Text(renewer)), service);
    }
  }
}
