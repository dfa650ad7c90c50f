-- Gateways on which an account was paired or linked as the owner's. The row outlasts that account, so that revoking a
-- lost phone does not make the one account in `allow` the owner.
CREATE TABLE gateway_claims (owner text PRIMARY KEY);
INSERT INTO gateway_claims SELECT DISTINCT owner FROM gateway_accounts WHERE person = owner;
