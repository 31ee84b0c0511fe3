<?xml version="1.0"?>
<configuration>
  <property><name>hadoop.security.authentication</name><value>kerberos</value><final>true</final></property>
  <property><name>yarn.resourcemanager.principal</name><value>rm/${host}@CORP</value></property>
  <property><name>host</name><value>${env.NONE:-rm1}</value></property>
  <property><name>hadoop.security.auth_to_local</name><value>RULE:[2:$1@$0](rm@.*)s/(.*)@.*/$1/g/L DEFAULT</value></property>
  <property><name>hadoop.proxyuser.oozie.hosts</name><value>a,b</value></property>
  <property><name>yarn.resourcemanager.ha.enabled</name><value>true</value></property>
  <property><name>yarn.resourcemanager.ha.rm-ids</name><value>a</value></property>
  <property><name>yarn.resourcemanager.address.a</name><value>[::1]:8032</value></property>
</configuration>
